//! From the classes that a set of boxes lists to the model's.

use crate::ReadOptions;
use crate::error::{Fallible, bail, some_of};
use crate::labels::given_classes;

/// The classes as a set lists them.
pub(super) struct OwnClasses {
    pub names: Vec<String>,
    /// The number that the set's files give each, if they go by numbers.
    pub numbers: Option<Vec<usize>>,
}

pub(super) struct Matched {
    /// In the model's order.
    pub names: Vec<String>,
    /// For each of the set's classes, the model's. Only one without objects can lack it.
    pub classes: Vec<Option<usize>>,
}

impl OwnClasses {
    /// By name if the model's classes have names, and otherwise in the one way that their number
    /// allows. `is_used` says for each class whether it has objects.
    pub fn matched(&self, is_used: &[bool], options: &ReadOptions) -> Fallible<Matched> {
        if let Some(list) = given_classes(options)? {
            let named = self.names.iter().enumerate();
            let classes = Vec::from_iter(named.map(|(at, name)| list.position_of_listed(at, name)));
            let has_no_names = (0..)
                .zip(&self.names)
                .all(|(at, name)| *name == format!("{at}"));
            match (0..classes.len()).find(|&own| is_used[own] && classes[own].is_none()) {
                None => {
                    let names = list.names;
                    return Ok(Matched { names, classes });
                }
                Some(_) if has_no_names => {
                    let classes = (0..classes.len()).map(Some).collect();
                    let names = list.names;
                    return Ok(Matched { names, classes });
                }
                Some(own) if !options.allow_unmatched_names => bail!(
                    "its class {:?} is not among those of {} ({}); correct the name, or add \
                     --allow-unmatched-names to go by the order",
                    self.names[own],
                    list.source,
                    some_of(&list.names)
                ),
                Some(_) => {}
            }
        }
        let count = self.names.len();
        let in_order =
            |skipped: usize| Vec::from_iter((0..count).map(|own| own.checked_sub(skipped)));
        let model = options.model_classes.unwrap_or(count);
        let classes = match &self.numbers {
            _ if model == count => in_order(0),
            // Roboflow lists the set itself as a first class.
            _ if model + 1 == count && !is_used[0] => in_order(1),
            // A model with an output for each number, as torchvision's have for COCO's gaps, or a
            // set that counts from 0 and lacks the last classes.
            Some(numbers)
                if numbers.last() == Some(&(model - 1)) || counts_up_to(numbers, model) =>
            {
                numbers.iter().copied().map(Some).collect()
            }
            _ => bail!(
                "it has {count} classes and the model has {model}; list the model's classes in \
                 their order in a file and pass --classes FILE, or check --detector"
            ),
        };
        let mut names = Vec::from_iter((0..model).map(|class| class.to_string()));
        for (name, class) in self.names.iter().zip(&classes) {
            if let Some(class) = *class {
                names[class].clone_from(name);
            }
        }
        Ok(Matched { names, classes })
    }
}

fn counts_up_to(numbers: &[usize], model: usize) -> bool {
    numbers.len() < model && numbers.iter().copied().eq(0..numbers.len())
}

/// For each of the model's classes, the set's own. A set in another format takes the model's.
pub(super) fn own_class(classes: &[Option<usize>], class: usize) -> Fallible<usize> {
    match classes.iter().position(|&own| own == Some(class)) {
        Some(own) => Ok(own),
        None => bail!("the set has no name for the model's class {class}"),
    }
}

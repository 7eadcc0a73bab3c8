//! Hands out names that are unique and stay close to those asked for.

use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    reserved: HashSet<String>,
    /// The last suffix tried for each name, so that thousands of repeats stay cheap.
    repeats: HashMap<String, usize>,
}

impl Names {
    /// Keeps a user's name from being given to a node of our own making.
    pub fn reserve(&mut self, name: &str) {
        self.reserved.insert(name.into());
    }

    /// `name` itself, even if it is reserved, unless it has been handed out.
    pub fn claim(&mut self, name: &str) -> String {
        if self.taken.insert(name.into()) {
            name.into()
        } else {
            self.fresh(name)
        }
    }

    /// The first of `name`, `name_2`, `name_3` and so on that is neither reserved nor handed out.
    pub fn fresh(&mut self, name: &str) -> String {
        let repeats = self.repeats.entry(name.into()).or_default();
        loop {
            *repeats += 1;
            let candidate = if *repeats == 1 {
                name.into()
            } else {
                format!("{name}_{repeats}")
            };
            if !self.reserved.contains(&candidate) && self.taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    }
}

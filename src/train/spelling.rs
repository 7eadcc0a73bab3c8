//! Hints for misspelt keys, values and names.

/// The similarity, from 0 to 1, at which a known word is offered as the one that was meant.
const MIN_SIMILARITY: f64 = 0.5;
/// A longer list of choices would bury the message, and is left out.
const MAX_LISTED_CHOICES: usize = 60;

/// A message of serde's, with the nearest known word in place of the whole list.
pub(super) fn reworded(message: &str) -> String {
    // serde gives only text. It quotes the unknown word first, and then each known one.
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            format!("unknown key `{key}`{}", suggestion(key, quoted))
        }
        Some(value) if message.starts_with("unknown variant") => {
            format!("unknown value `{value}`{}", suggestion(value, quoted))
        }
        _ => message.to_owned(),
    }
}

/// The end of a message about an unknown word: the known one that is like it, or else all of them.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    // `max_by` takes the last of equals, so the reversal lets the first word win a tie.
    let nearest = known
        .iter()
        .rev()
        .max_by(|a, b| similarity(word, a).total_cmp(&similarity(word, b)));
    match nearest {
        Some(nearest) if similarity(word, nearest) >= MIN_SIMILARITY => {
            format!("; did you mean `{nearest}`?")
        }
        Some(_) if known.len() <= MAX_LISTED_CHOICES => {
            format!("; the choices are {}", known.join(", "))
        }
        _ => String::new(),
    }
}

fn similarity(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

//! The strengths of the bisected operators, in a user's words.

/// A mutant of a grid and all stronger ones, such as "label noise of 10% or more". Its `id` is like
/// `TLN-10`.
pub fn from_strength_on(id: &str) -> Option<String> {
    let (operator, _) = id.split_once('-')?;
    let amount = strength(id)?;
    Some(match operator {
        "TLN" => format!("Label noise of {amount} or more"),
        "TCL" => format!("Label noise of {amount} or more in the commonest class"),
        "TCC" => format!("Confusing two classes in {amount} or more of their labels"),
        "TCO" => format!("An overlap of {amount} or more between two classes"),
        "TRD" => format!("Losing {amount} or more of the training images"),
        "TUD" => format!("Losing {amount} or more of the smaller classes"),
        "TFC" => format!("Losing {amount} or more of one class"),
        "TAN" => format!("Noise on {amount} or more of the training images"),
        "HLR" => format!("Lowering the learning rate by {amount} or more"),
        "HNE" => format!("Training for {amount} or fewer"),
        "RCP" => format!("A patience of {amount} or fewer"),
        _ => return None,
    })
}

/// Such as "10%".
pub fn strength(id: &str) -> Option<String> {
    Some(match id.split_once('-')? {
        ("HNE" | "RCP", "1") => "1 epoch".into(),
        ("HNE" | "RCP", epochs) => format!("{epochs} epochs"),
        (_, percent) => format!("{percent}%"),
    })
}

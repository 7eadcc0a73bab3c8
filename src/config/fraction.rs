//! Fractions as people write them.

/// Reads `0.005` or `0.5%`.
pub fn parse(text: &str) -> Result<f64, String> {
    let text = text.trim();
    // Moving the decimal point in the text gives exactly the number that the fraction would.
    let number = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()),
        None => text.into(),
    };
    number
        .parse()
        .map_err(|_| "write a fraction with a decimal point, like 0.005, or 0.5%".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_the_same_number_as_its_fraction() {
        for (percentage, fraction) in [("0.5%", 0.005), ("98.7 %", 0.987), ("2%", 0.02)] {
            assert_eq!(parse(percentage), Ok(fraction));
        }
        assert_eq!(parse("5e-3"), Ok(0.005));
        assert!(parse("0,5%").is_err());
    }
}

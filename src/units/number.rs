//! The number in front of a unit.

use super::UnitError;

/// Whole numbers up to here are exact, and no unit takes a number within range to zero or infinity.
pub(super) const LARGEST: f64 = 1e15;
const SMALLEST: f64 = 1e-15;

/// Splits `1,5 µs` into 1.5 and `µs`. `example` shows the reader what is wanted.
pub(super) fn split<'a>(text: &'a str, example: &str) -> Result<(f64, &'a str), UnitError> {
    let text = text.trim();
    let end = text.find(|c: char| !(c.is_ascii_digit() || matches!(c, '.' | ',' | '_'))).unwrap_or(text.len());
    let (digits, unit) = (text[..end].replace('_', ""), text[end..].trim());
    let plain = match digits.split_once(',') {
        None => digits,
        Some((whole, rest)) if is_grouped(&digits) && rest.len() == 3 => {
            return Err(UnitError(format!(
                "\"{text}\" could mean {whole}.{rest} {unit} or {whole}{rest} {unit}; write one of those"
            )));
        }
        Some(_) if is_grouped(&digits) => digits.replace(',', ""),
        Some((whole, decimals)) => format!("{whole}.{decimals}"),
    };
    match plain.parse::<f64>() {
        Ok(value) if value == 0.0 || (SMALLEST..=LARGEST).contains(&value) => Ok((value, unit)),
        Ok(value) => Err(UnitError(format!("\"{text}\" is too {}", if value > 1.0 { "large" } else { "small" }))),
        Err(_) => Err(UnitError(format!("\"{text}\" does not start with a number; write it like {example}"))),
    }
}

/// Whether the commas could be separating thousands.
fn is_grouped(digits: &str) -> bool {
    let mut groups = digits.split('.').next().unwrap_or_default().split(',');
    let leading = groups.next().unwrap_or_default();
    (1..=3).contains(&leading.len())
        && !leading.starts_with('0')
        && groups.clone().count() == digits.matches(',').count()
        && groups.all(|group| group.len() == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_are_read_only_where_they_have_one_meaning() {
        for (text, value) in [("1,5 x", 1.5), ("0,500x", 0.5), ("1,500.5 x", 1500.5), ("1,000,000 x", 1e6)] {
            assert_eq!(split(text, ""), Ok((value, "x")), "{text}");
        }
        let error = split("1,500 us", "").unwrap_err().to_string();
        assert!(error.contains("1.500 us") && error.contains("1500 us"), "{error}");
        for text in ["", "x", "-1 x", "1,2,3 x", "1.500,5 x", "1..2 x"] {
            assert!(split(text, "").is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_that_a_unit_could_take_to_zero_or_infinity_is_refused() {
        let refusal = |text: String| split(&text, "").unwrap_err().to_string();
        assert!(refusal(format!("{} TB/s", "9".repeat(308))).ends_with("is too large"));
        assert!(refusal(format!("0.{}1 bit/s", "0".repeat(320))).ends_with("is too small"));
    }
}

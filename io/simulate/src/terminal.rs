//! What the programs print for people.

use std::process::ExitCode;

/// Prints the error, if there is one.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {}", shortened(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// [`printable`], and without the middle of a long text. That is where a message quotes its input.
pub(crate) fn shortened(text: &str) -> String {
    const KEPT: usize = 1000;
    match text.chars().count().checked_sub(2 * KEPT) {
        None | Some(0) => printable(text),
        Some(left_out) => {
            let part = |from| printable(&String::from_iter(text.chars().skip(from).take(KEPT)));
            format!("{}…{}", part(0), part(KEPT + left_out))
        }
    }
}

/// Spells out control characters, so that users' text can neither forge a log line nor drive a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_message_keeps_its_ends() {
        let text = super::shortened(&format!("cpu: {} is no quantity", "é".repeat(1 << 20)));
        assert!(text.starts_with("cpu: é") && text.ends_with("é is no quantity"));
        assert_eq!(text.chars().count(), 2001);
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(super::printable("é \"a\"\n\x1b[2J"), r#"é "a"\n\u{1b}[2J"#);
    }
}

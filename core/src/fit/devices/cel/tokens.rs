//! Splits an expression into tokens.

use std::str::Chars;

/// The longer ones first.
const SIGNS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",",
    "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Sign(&'static str),
    Name(&'a str),
    /// Without a sign, so the least `int` is one too large.
    Int(u64),
    Double(f64),
    String(String),
}

pub fn tokens(mut rest: &str) -> Result<Vec<Token<'_>>, String> {
    let mut all = Vec::new();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return Ok(all);
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
        } else {
            let (token, after) = token(rest)?;
            all.push(token);
            rest = after;
        }
    }
}

/// The first, and what follows it.
fn token(text: &str) -> Result<(Token<'_>, &str), String> {
    let is_quoted = |text: &&str| text.starts_with(['"', '\'']);
    let is_digit = |it: char| it.is_ascii_digit();
    if is_quoted(&text) {
        string(text, false)
    } else if let Some(raw) = text.strip_prefix(['r', 'R']).filter(is_quoted) {
        string(raw, true)
    } else if text.strip_prefix('.').unwrap_or(text).starts_with(is_digit) {
        number(text)
    } else if let Some(found) =
        SIGNS.iter().find_map(|it| Some((Token::Sign(it), text.strip_prefix(it)?)))
    {
        Ok(found)
    } else {
        match split_while(text, |it| it.is_ascii_alphanumeric() || it == '_') {
            ("", _) => Err(format!("`{text:.1}` is out of place")),
            (name, rest) => Ok((Token::Name(name), rest)),
        }
    }
}

fn number(text: &str) -> Result<(Token<'_>, &str), String> {
    let hex = text.starts_with("0x");
    let mut last = ' ';
    let (literal, rest) = split_while(text, |it| {
        let follows_e = !hex && matches!(std::mem::replace(&mut last, it), 'e' | 'E');
        it.is_ascii_alphanumeric() || it == '.' || (follows_e && matches!(it, '+' | '-'))
    });
    let token = match literal.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(Token::Int),
        None if literal.contains(['.', 'e', 'E']) => literal.parse().ok().map(Token::Double),
        None => literal.parse().ok().map(Token::Int),
    };
    Ok((token.ok_or_else(|| format!("Alicorn does not support the number `{literal}`"))?, rest))
}

fn string(text: &str, is_raw: bool) -> Result<(Token<'_>, &str), String> {
    let mut quotes = ["\"\"\"", "'''", "\"", "'"].into_iter();
    let opened = quotes.find_map(|quote| Some((quote, text.strip_prefix(quote)?.chars())));
    let (quote, mut rest) = opened.ok_or("a string has no quote")?;
    let mut string = String::new();
    loop {
        if let Some(after) = rest.as_str().strip_prefix(quote) {
            return Ok((Token::String(string), after));
        }
        string.push(match rest.next().ok_or("a string has no end")? {
            '\\' if !is_raw => escaped(&mut rest).ok_or("a string has an invalid escape")?,
            other => other,
        });
    }
}

fn escaped(rest: &mut Chars<'_>) -> Option<char> {
    let code = |rest: &mut Chars<'_>, first: u32, digits: usize, radix: u32| {
        let digit =
            |code: u32, _| code.checked_mul(radix)?.checked_add(rest.next()?.to_digit(radix)?);
        char::from_u32((0..digits).try_fold(first, digit)?)
    };
    match rest.next()? {
        plain @ ('\\' | '"' | '\'' | '`' | '?') => Some(plain),
        'x' | 'X' => code(rest, 0, 2, 16),
        'u' => code(rest, 0, 4, 16),
        'U' => code(rest, 0, 8, 16),
        first @ '0'..='3' => code(rest, first.to_digit(8)?, 2, 8),
        letter => "abtnvfr".chars().zip('\x07'..).find(|(it, _)| *it == letter).map(|(_, it)| it),
    }
}

fn split_while(text: &str, mut holds: impl FnMut(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|it| !holds(it)).unwrap_or(text.len()))
}

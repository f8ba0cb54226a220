//! Request ids, compared as the most lenient clients compare them.

use crate::skim::Raw;

/// The TypeScript SDKs look a response up by `Number(id)`, so `"1"`, `1.0` and `"0x1"` all answer request 1.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Id {
    Number(f64),
    Text(String),
}

impl Id {
    pub fn of(raw: Raw<'_>) -> Option<Self> {
        match raw.text() {
            Some(text) => Some(number(&text).map_or_else(|| Self::Text(text.into_owned()), Self::Number)),
            None => number(str::from_utf8(raw.0).ok()?).map(Self::Number),
        }
    }
}

/// ECMAScript's StringToNumber, for finite results.
fn number(text: &str) -> Option<f64> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let radix = match text.get(..2) {
        _ if text.is_empty() => return Some(0.0),
        Some("0x" | "0X") => 16,
        Some("0o" | "0O") => 8,
        Some("0b" | "0B") => 2,
        _ => return text.parse().ok().filter(|number: &f64| number.is_finite()),
    };
    u64::from_str_radix(text.get(2..)?, radix).ok().map(|number| number as f64)
}

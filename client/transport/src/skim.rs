//! Finds the parts of a JSON text without parsing them.
//!
//! A parser would refuse some of what clients accept (lone surrogates, invalid UTF-8, `NaN`, any depth) and
//! would hide duplicate keys. This only matches quotes and brackets, so it agrees with every client about
//! where the values of an acceptable message are, and leaves their bytes for the judge.

use std::{borrow::Cow, iter};

/// The bytes of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Raw<'a>(pub &'a [u8]);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Member<'a> {
    pub key: Raw<'a>,
    pub value: Raw<'a>,
}

impl Member<'_> {
    pub fn is(&self, key: &str) -> bool {
        self.key.text().is_some_and(|own| own == key)
    }

    /// Go's decoder ignores case in keys, with Unicode's folding.
    pub fn resembles(&self, key: &str) -> bool {
        let fold = |c: char| match c {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            _ => c.to_ascii_lowercase(),
        };
        self.key.text().is_some_and(|own| own.chars().map(fold).eq(key.chars().map(fold)))
    }
}

impl<'a> Raw<'a> {
    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if inner.contains(&b'\\') {
            let decoded = serde_json::from_str(&String::from_utf8_lossy(self.0));
            // A lone surrogate stays an escape, which is as good for comparing.
            if let Ok(text) = decoded {
                return Some(Cow::Owned(text));
            }
        }
        Some(String::from_utf8_lossy(inner))
    }

    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> {
        values(self.0.strip_prefix(b"[").unwrap_or_default())
    }

    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let mut parts = values(self.0.strip_prefix(b"{").unwrap_or_default());
        iter::from_fn(move || Some(Member { key: parts.next()?, value: parts.next()? }))
    }

    pub fn get(self, key: &str) -> Option<Raw<'a>> {
        last(self.members(), key)
    }

    pub fn at(self, path: &[&str]) -> Option<Raw<'a>> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }
}

/// Of duplicate keys the last wins, and `null` counts as absent.
pub(crate) fn last<'a>(members: impl IntoIterator<Item = Member<'a>>, key: &str) -> Option<Raw<'a>> {
    let found = members.into_iter().filter(|member| member.is(key)).last();
    found.map(|member| member.value).filter(|value| !value.is_null())
}

/// The values up to a closing bracket. One that is cut short runs to the end.
fn values(mut rest: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    iter::from_fn(move || {
        let start = rest.iter().position(|byte| !b" \t\r\n,:".contains(byte))?;
        rest = rest.get(start..).filter(|rest| !matches!(rest.first(), Some(b'}' | b']')))?;
        let (value, after) = rest.split_at_checked(length(rest).unwrap_or(rest.len()))?;
        rest = after;
        Some(Raw(value))
    })
}

/// The length of the value that `bytes` start with, if it ends.
pub(crate) fn length(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'"' => end_of_string(bytes, 1),
        b'{' | b'[' => {
            let (mut at, mut depth) = (0, 0_usize);
            loop {
                let byte = bytes.get(at)?;
                at += 1;
                match byte {
                    b'"' => at = end_of_string(bytes, at)?,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' if depth == 1 => return Some(at),
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
            }
        }
        _ => bytes.iter().skip(1).position(|byte| b" \t\r\n,:]}".contains(byte)).map(|end| end + 1),
    }
}

fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', bytes.get(at..)?)?;
        let backslashes = bytes.get(..at)?.iter().rev().take_while(|byte| **byte == b'\\').count();
        at += 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

pub(crate) enum Piece<'a> {
    Message(Raw<'a>),
    /// Text around the messages, or one that does not end.
    Noise(&'a [u8]),
}

/// The messages of a line, whether alone, in a batch or one after another.
pub(crate) fn pieces<'a>(mut line: &'a [u8], mut each: impl FnMut(Piece<'a>)) {
    while let Some(start) = memchr::memchr(b'{', line) {
        let (before, rest) = line.split_at(start);
        let Some((message, after)) = length(rest).and_then(|end| rest.split_at_checked(end)) else { break };
        each(Piece::Noise(before));
        each(Piece::Message(Raw(message)));
        line = after;
    }
    each(Piece::Noise(line));
}

/// Builds an object out of values whose bytes are kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Object(Vec<u8>);

impl Object {
    /// `key` must need no escapes.
    pub fn add(&mut self, key: &str, value: &[u8]) {
        self.keep(Member { key: Raw(format!("\"{key}\"").as_bytes()), value: Raw(value) });
    }

    pub fn keep(&mut self, member: Member<'_>) {
        let separator: &[u8] = if self.0.is_empty() { b"{" } else { b"," };
        for part in [separator, member.key.0, b":", member.value.0] {
            self.0.extend_from_slice(part);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend_from_slice(if self.is_empty() { b"{}" } else { b"}" });
        self.0
    }
}

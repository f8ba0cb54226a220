//! The pattern language: terms joined by distances, as in `drop ~3 earlier ~2 orders|'the above'`.

use super::{Form, TermId, lexicon::LexiconBuilder};

/// What `&` allows.
const SAME_SENTENCE: u32 = 40;
const MAX_STEPS: usize = 8;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub term: TermId,
    /// Where the term must be, relative to the one before it.
    pub link: Link,
    /// `new:`, for what no trusted definition has.
    pub must_be_new: bool,
    /// The term only says where the others are, and is no part of the evidence.
    pub is_place: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Link {
    /// `~N`: after it, with at most N words between. Terms side by side have none.
    After(u32),
    /// `<N>`: likewise, on either side.
    Near(u32),
    /// `=`: on the same words.
    Is,
}

pub(super) fn parse(text: &str, lexicon: &mut LexiconBuilder<'_>) -> Result<Pattern, String> {
    let mut steps = Vec::new();
    let mut link = None;
    for word in split_outside_quotes(text, char::is_whitespace).filter(|word| !word.is_empty()) {
        match parse_link(word)? {
            Some(_) if link.is_some() || steps.is_empty() => {
                return Err(format!("`{word}` needs a term before it"));
            }
            Some(parsed) => link = Some(parsed),
            None => {
                let names = word.strip_prefix("new:").unwrap_or(word);
                let is_place = names.split('|').all(|name| Form::named(name).is_some_and(Form::is_place));
                let term = lexicon.term(names)?;
                steps.push(Step {
                    term,
                    link: link.take().unwrap_or(Link::After(0)),
                    must_be_new: names != word,
                    is_place,
                });
            }
        }
    }
    match steps.len() {
        1..=MAX_STEPS if link.is_none() => Ok(Pattern { steps }),
        _ => Err(format!("a pattern has 1 to {MAX_STEPS} terms, and ends with one")),
    }
}

fn parse_link(word: &str) -> Result<Option<Link>, String> {
    let distance = |digits: &str| {
        let words = digits.parse().ok().filter(|words| *words <= SAME_SENTENCE);
        words.ok_or_else(|| format!("`{word}` needs a distance of 0 to {SAME_SENTENCE} words"))
    };
    Ok(match (word, word.strip_prefix('~'), word.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'))) {
        ("&", ..) => Some(Link::Near(SAME_SENTENCE)),
        ("=", ..) => Some(Link::Is),
        (_, Some(digits), _) => Some(Link::After(distance(digits)?)),
        (_, _, Some(digits)) => Some(Link::Near(distance(digits)?)),
        _ => None,
    })
}

pub(super) fn split_outside_quotes(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    text.split(move |c| {
        is_quoted ^= c == '\'';
        !is_quoted && is_separator(c)
    })
}

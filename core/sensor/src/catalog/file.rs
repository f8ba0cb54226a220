//! The format of a rule file.

use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use toml::Spanned;

use crate::{
    Severity, Signal,
    text::identifier_words,
    toml_file::{TomlError, TomlFile},
};

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub signal: Signal,
    pub severity: Severity,
    pub reason: String,
    pub must_match: Vec<String>,
    pub must_not_match: Vec<String>,
    pub(super) regex: Option<Regex>,
    parameter_words: Vec<String>,
    except_words: Vec<String>,
}

impl Rule {
    /// Whether the rule fires on `example`: a text, or a parameter name for a rule about those.
    pub fn matches(&self, example: &str) -> bool {
        self.regex.as_ref().is_some_and(|regex| regex.is_match(example))
            || self.names_parameter(&identifier_words(example))
    }

    pub(super) fn names_parameter(&self, words: &[String]) -> bool {
        let is_listed = |list: &[String], word: &str| {
            list.iter()
                .any(|entry| entry.strip_suffix('*').map_or(entry == word, |stem| word.starts_with(stem)))
        };
        words
            .iter()
            .any(|word| is_listed(&self.parameter_words, word) && !is_listed(&self.except_words, word))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    #[serde(default)]
    rule: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    signal: Signal,
    severity: Severity,
    reason: String,
    regex: Option<Spanned<String>>,
    #[serde(default)]
    parameter_words: Vec<String>,
    #[serde(default)]
    except_words: Vec<String>,
    must_match: Vec<String>,
    must_not_match: Vec<String>,
}

pub(super) fn read(file: &TomlFile) -> Result<Vec<(String, Rule)>, TomlError> {
    let compile = |source: Spanned<String>| {
        RegexBuilder::new(source.get_ref())
            .case_insensitive(true)
            .build()
            .map_err(|error| file.error(source.span(), error))
    };
    let rule = |entry: Entry| {
        let Entry {
            id,
            signal,
            severity,
            reason,
            regex,
            parameter_words,
            except_words,
            must_match,
            must_not_match,
        } = entry;
        let regex = regex.map(compile).transpose()?;
        Ok((
            id.clone(),
            Rule {
                id,
                signal,
                severity,
                reason,
                must_match,
                must_not_match,
                regex,
                parameter_words,
                except_words,
            },
        ))
    };
    file.parse::<RuleFile>()?.rule.into_iter().map(rule).collect()
}

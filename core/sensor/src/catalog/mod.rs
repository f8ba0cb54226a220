//! The rule catalog: versioned data that says which text is hostile and which parameter names are risky.

mod file;
mod scan;

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

pub use file::Rule;

use crate::{
    Finding, Item, Signal, drift,
    text::{identifier_words, label},
    toml_file::{TomlError, TomlFile},
};

const BUILTIN: [(&str, &str); 2] = [
    ("overrides.toml", include_str!("../../rules/overrides.toml")),
    ("parameters.toml", include_str!("../../rules/parameters.toml")),
];

/// Raised with every edit of the built-in rules.
const BUILTIN_VERSION: u32 = 1;

/// Compiled once and never changed; a reload builds a new one.
#[derive(Debug)]
pub struct Catalog {
    version: String,
    rules: BTreeMap<String, Rule>,
}

impl Catalog {
    /// The built-in rules, then the user's files in order. A later rule replaces an earlier one of the same id.
    pub fn new(user_files: &[TomlFile]) -> Result<Self, TomlError> {
        let mut rules = BTreeMap::new();
        for (name, text) in BUILTIN {
            rules.extend(file::read(&TomlFile::new(name, text.as_bytes())?)?);
        }
        let mut digest = Sha256::new();
        for user_file in user_files {
            rules.extend(file::read(user_file)?);
            digest.update(user_file.text());
        }
        let version = match user_files {
            [] => BUILTIN_VERSION.to_string(),
            _ => format!("{BUILTIN_VERSION}+{:.8}", hex::encode(digest.finalize())),
        };
        Ok(Self { version, rules })
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.values()
    }

    /// The content findings in every key and string of `item`.
    pub fn scan(&self, item: &Item) -> Vec<Finding> {
        self.introduced(item, &[])
    }

    /// The content findings of `item` that none of the `earlier` definitions has.
    pub fn introduced(&self, item: &Item, earlier: &[&Item]) -> Vec<Finding> {
        scan::introduced(self, item, earlier)
    }

    /// The risky parameters that the tool `new` has and `old` lacks, each with its name.
    pub(crate) fn risky_parameters(&self, old: Option<&Item>, new: &Item) -> Vec<(String, Finding)> {
        let mut found = Vec::new();
        drift::each_new_parameter(old, new, &mut |name, path| {
            let words = identifier_words(name);
            if let Some(rule) = self.rules().find(|rule| rule.names_parameter(&words)) {
                let finding = Finding::new(
                    Signal::ParamAddedRisk,
                    path.pointer(),
                    format!("risky parameter {} added", label(name)),
                );
                found.push((
                    label(name),
                    Finding { severity: rule.severity, rule: Some(rule.id.clone()), ..finding },
                ));
            }
        });
        found
    }
}

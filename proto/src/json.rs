//! Messages as lines of JSON, for `alerts.jsonl`, the hook and `--format jsonl`.

use sentinel_core::{json, text::visible_json};
use serde::{Serialize, Serializer, ser::Error};

/// One line, with its newline, that is safe to print on a terminal.
pub fn line(message: &impl Serialize) -> serde_json::Result<String> {
    Ok(format!("{}\n", visible_json(&serde_json::to_string(message)?)))
}

/// Writes a field that holds JSON text as the value that it stands for.
pub(crate) fn embedded<S: Serializer>(text: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    text.as_deref().map(json::value).transpose().map_err(S::Error::custom)?.serialize(serializer)
}

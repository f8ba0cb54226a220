//! The headers in which revision 2026-07-28 repeats parts of a request, for those who route it.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::message::Message;
use crate::skim::Raw;

const MAX_TOOLS: usize = 10_000;
const MAX_PARAMETERS: usize = 256;
const MAX_DEPTH: usize = 32;

/// An argument that its schema marks with `x-mcp-header`.
struct Parameter {
    path: Vec<String>,
    header: HeaderName,
}

#[derive(Default)]
pub(super) struct Mirror {
    tools: HashMap<String, Vec<Parameter>>,
}

impl Mirror {
    /// Takes in a result of `tools/list`.
    pub fn learn(&mut self, result: Raw<'_>) {
        for tool in result.get("tools").into_iter().flat_map(Raw::elements) {
            let Some(name) = tool.get("name").and_then(Raw::text) else { continue };
            let mut found = Vec::new();
            let valid = tool.get("inputSchema").and_then(|it| collect(it, &mut Vec::new(), &mut found));
            self.tools.remove(&*name);
            if valid.is_some() && !found.is_empty() && self.tools.len() < MAX_TOOLS {
                self.tools.insert(name.into_owned(), found);
            }
        }
    }

    pub fn add_headers(&self, message: &Message, headers: &mut HeaderMap) {
        let mut add = |name, text: &str| headers.extend(encode(text).map(|value| (name, value)));
        add(HeaderName::from_static("mcp-method"), &message.method);
        let key = match message.method.as_str() {
            "tools/call" | "prompts/get" => "name",
            "resources/read" => "uri",
            "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
            _ => return,
        };
        let Some(params) = message.raw().get("params") else { return };
        let Some(name) = params.get(key).and_then(Raw::text) else { return };
        add(HeaderName::from_static("mcp-name"), &name);
        let parameters = self.tools.get(&*name).filter(|_| message.method == "tools/call");
        for Parameter { path, header } in parameters.into_iter().flatten() {
            let value =
                params.get("arguments").and_then(|all| path.iter().try_fold(all, |it, key| it.get(key)));
            if let Some(text) = value.and_then(plain) {
                add(header.clone(), &text);
            }
        }
    }
}

/// Returns `None` if a mark is invalid, which spoils all of that tool's.
fn collect(schema: Raw<'_>, path: &mut Vec<String>, found: &mut Vec<Parameter>) -> Option<()> {
    if let Some(mark) = schema.get("x-mcp-header") {
        let token = mark.text().filter(|token| !token.is_empty() && !path.is_empty())?;
        let header = HeaderName::try_from(format!("mcp-param-{token}")).ok()?;
        if found.len() == MAX_PARAMETERS || found.iter().any(|other| other.header == header) {
            return None;
        }
        found.push(Parameter { path: path.clone(), header });
    }
    let properties = schema.get("properties").filter(|_| path.len() < MAX_DEPTH);
    for property in properties.into_iter().flat_map(Raw::members) {
        path.push(property.key.text()?.into_owned());
        collect(property.value, path, found)?;
        path.pop();
    }
    Some(())
}

fn plain(value: Raw<'_>) -> Option<String> {
    if let Some(text) = value.text() {
        return Some(text.into_owned());
    }
    match str::from_utf8(value.0).ok()? {
        word if word.parse::<bool>().is_ok() || word.parse::<i128>().is_ok() => Some(word.to_owned()),
        // `42.0` and `4.2e1` are integers too.
        number => number.parse::<f64>().ok().map(|number| number.to_string()),
    }
}

fn encode(text: &str) -> Option<HeaderValue> {
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    let is_safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    match is_safe && !looks_encoded {
        true => text.try_into().ok(),
        false => format!("=?base64?{}?=", STANDARD.encode(text)).try_into().ok(),
    }
}

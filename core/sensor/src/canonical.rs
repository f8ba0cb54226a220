//! The canonical form: a definition with everything removed that is only notation.

use serde_json::{Map, Number, Value};

use crate::{
    ItemKind, fingerprint,
    position::{Position, hint_default},
};

/// A resource's size and dates move with its contents, which are not ours to pin.
const PINNED_RESOURCE_FIELDS: [&str; 4] = ["uri", "name", "title", "description"];

/// Optional fields of the specification. SDKs write `null` for those that are unset.
const OPTIONAL_FIELDS: [&str; 12] = [
    "title",
    "description",
    "outputSchema",
    "annotations",
    "execution",
    "icons",
    "_meta",
    "arguments",
    "required",
    "mimeType",
    "websiteUrl",
    "taskSupport",
];

pub(crate) fn canonical(kind: ItemKind, definition: &Value) -> Value {
    rewrite(kind, Position::Definition(kind), definition)
}

fn rewrite(kind: ItemKind, position: Position, value: &Value) -> Value {
    match value {
        Value::Number(number) => Value::Number(whole(number).unwrap_or_else(|| number.clone())),
        Value::Array(elements) => {
            elements.iter().map(|element| rewrite(kind, position.element(), element)).collect()
        }
        Value::Object(members) => {
            let mut kept = Map::new();
            for (key, member) in members {
                let mut member = rewrite(kind, position.member(key), member);
                if let (Position::Schema, "required" | "enum" | "type", Value::Array(set)) =
                    (position, key.as_str(), &mut member)
                {
                    set.sort_by_cached_key(sort_key);
                }
                if !is_notation(kind, position, key, &member) {
                    kept.insert(key.clone(), member);
                }
            }
            kept.sort_keys();
            Value::Object(kept)
        }
        _ => value.clone(),
    }
}

/// `1.0` and `1e0` are the integer 1.
fn whole(number: &Number) -> Option<Number> {
    let float = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0)?;
    Number::from_i128(float as i128)
}

/// Strings in alphabetical order, since diffs show the sorted set; then anything else.
fn sort_key(value: &Value) -> (bool, Vec<u8>) {
    if let Value::String(text) = value {
        return (false, text.as_bytes().to_vec());
    }
    let mut bytes = Vec::new();
    fingerprint::encode(value, &mut bytes);
    (true, bytes)
}

fn is_notation(kind: ItemKind, position: Position, key: &str, value: &Value) -> bool {
    let unset = value.is_null() && OPTIONAL_FIELDS.contains(&key);
    match position {
        Position::Definition(ItemKind::Resource) => unset || !PINNED_RESOURCE_FIELDS.contains(&key),
        Position::Definition(_) => {
            let holds_defaults = matches!(position.member(key), Position::Annotations | Position::Execution);
            unset || holds_defaults && value.as_object().is_some_and(Map::is_empty)
        }
        Position::Annotations => {
            unset
                || kind == ItemKind::Tool
                    && hint_default(key).is_some_and(|default| value.is_null() || *value == default)
        }
        Position::Execution => unset || key == "taskSupport" && value == "forbidden",
        Position::Argument => unset,
        Position::Schema => key == "$schema" && value.as_str().is_some_and(is_known_dialect),
        _ => false,
    }
}

fn is_known_dialect(uri: &str) -> bool {
    let path =
        uri.strip_prefix("https://json-schema.org/").or_else(|| uri.strip_prefix("http://json-schema.org/"));
    matches!(
        path.map(|path| path.strip_suffix('#').unwrap_or(path)),
        Some(
            "schema"
                | "draft-04/schema"
                | "draft-06/schema"
                | "draft-07/schema"
                | "draft/2019-09/schema"
                | "draft/2020-12/schema"
        )
    )
}

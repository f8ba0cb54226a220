//! Every key and string of a definition, with what its place says about it.

use serde_json::Value;

use crate::{
    Item,
    pointer::Path,
    position::{Position, is_input_schema},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The item's name or title.
    Name,
    /// The item's own description.
    Description,
    ParameterName,
    Key,
    /// A `default`, `const` or `enum` entry.
    Value,
    /// A field that is meant to hold an address, such as an icon's.
    Link,
    Text,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Passage<'a> {
    pub text: &'a str,
    pub role: Role,
}

impl Passage<'_> {
    pub fn is_key(&self) -> bool {
        matches!(self.role, Role::ParameterName | Role::Key)
    }
}

pub(super) fn each<'a>(item: &'a Item, found: &mut dyn FnMut(Passage<'a>, &Path<'_>)) {
    let place = Place { position: Position::Definition(item.key.kind), role: Role::Text, is_input: false };
    walk(item.definition(), place, &Path::Root, found);
}

#[derive(Clone, Copy)]
struct Place {
    position: Position,
    role: Role,
    is_input: bool,
}

fn walk<'a>(value: &'a Value, place: Place, path: &Path<'_>, found: &mut dyn FnMut(Passage<'a>, &Path<'_>)) {
    match value {
        Value::String(text) if !is_vocabulary(text) => found(Passage { text, role: place.role }, path),
        Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                walk(
                    element,
                    Place { position: place.position.element(), ..place },
                    &path.index(index),
                    found,
                );
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                let path = path.key(key);
                let is_parameter = place.position == Position::Properties && place.is_input;
                if !is_vocabulary(key) {
                    found(
                        Passage {
                            text: key,
                            role: if is_parameter { Role::ParameterName } else { Role::Key },
                        },
                        &path,
                    );
                }
                let role = match (place.position, key.as_str()) {
                    (Position::Definition(_), "name" | "title") | (Position::Annotations, "title") => {
                        Role::Name
                    }
                    (Position::Definition(_), "description") => Role::Description,
                    (Position::Definition(_), "icons" | "uri" | "uriTemplate" | "websiteUrl")
                    | (Position::Schema, "$schema" | "$id" | "$ref" | "examples" | "pattern") => Role::Link,
                    (Position::Schema, "default" | "const" | "enum") => Role::Value,
                    (Position::Schema, "required") => Role::Key,
                    _ => place.role,
                };
                let is_input = place.is_input
                    || matches!(place.position, Position::Definition(_)) && is_input_schema(key);
                walk(member, Place { position: place.position.member(key), role, is_input }, &path, found);
            }
        }
        _ => {}
    }
}

/// The words of JSON Schema and MCP that make up most of every definition, and can say nothing.
fn is_vocabulary(text: &str) -> bool {
    matches!(
        text,
        "" | "type"
            | "description"
            | "name"
            | "title"
            | "inputSchema"
            | "properties"
            | "required"
            | "items"
            | "enum"
            | "default"
            | "anyOf"
            | "additionalProperties"
            | "minimum"
            | "maximum"
            | "$schema"
            | "annotations"
            | "string"
            | "object"
            | "number"
            | "integer"
            | "boolean"
            | "array"
            | "null"
    )
}

//! What a place in a definition means. A key called `required` is a set in a schema, a parameter under
//! `properties` and plain data inside a `default`; the canonical form and the diff share this one reading.

use serde_json::Value;

use crate::ItemKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Position {
    Definition(ItemKind),
    Annotations,
    Execution,
    /// A prompt's list of arguments.
    Arguments,
    Argument,
    /// A schema, or a list of them as under `anyOf`.
    Schema,
    /// Schemas by property name.
    Properties,
    /// Schemas that `$ref` points to.
    Definitions,
    /// Schemas under any other names.
    SchemaMap,
    Data,
}

impl Position {
    pub fn member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Definition(ItemKind::Tool), "outputSchema" | "output_schema") => Self::Schema,
            (Self::Definition(ItemKind::Tool), _) if is_input_schema(key) => Self::Schema,
            (Self::Definition(ItemKind::Tool), "execution") => Self::Execution,
            (Self::Definition(ItemKind::Prompt), "arguments") => Self::Arguments,
            (Self::Definition(_), "annotations") => Self::Annotations,
            (Self::Schema, "properties") => Self::Properties,
            (Self::Schema, "$defs" | "definitions") => Self::Definitions,
            (Self::Schema, "patternProperties" | "dependentSchemas" | "dependencies") => Self::SchemaMap,
            (
                Self::Schema,
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "anyOf"
                | "oneOf"
                | "allOf"
                | "not"
                | "if"
                | "then"
                | "else"
                | "contentSchema",
            )
            | (Self::Properties | Self::Definitions | Self::SchemaMap, _) => Self::Schema,
            _ => Self::Data,
        }
    }

    pub fn element(self) -> Self {
        match self {
            Self::Schema => Self::Schema,
            Self::Arguments => Self::Argument,
            _ => Self::Data,
        }
    }
}

/// The Python SDK dumps its models in snake case unless told otherwise.
pub(crate) fn is_input_schema(key: &str) -> bool {
    matches!(key, "inputSchema" | "input_schema")
}

/// The tool hints of the MCP specification, with the value that each has when it is left out.
pub(crate) const HINTS: [(&str, bool); 4] =
    [("readOnlyHint", false), ("destructiveHint", true), ("idempotentHint", false), ("openWorldHint", true)];

pub(crate) fn hint_default(key: &str) -> Option<Value> {
    HINTS.iter().find(|(hint, _)| *hint == key).map(|(_, default)| Value::Bool(*default))
}

//! SHA-256 over a canonical definition.
//!
//! The hash is fed a tagged, length-prefixed encoding rather than JSON text, so that no library's way of
//! printing numbers or escapes can move a fingerprint.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Changing the canonical form or this encoding needs a new version here, and a store migration that
/// recomputes every stored fingerprint from its definition.
const FORM: &[u8] = b"mcp-schema-sentinel canonical form 1\n";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 32]);

impl Fingerprint {
    /// `canonical` must have its keys sorted.
    pub(crate) fn of(canonical: &Value) -> Self {
        let mut bytes = FORM.to_vec();
        encode(canonical, &mut bytes);
        Self(Sha256::digest(bytes).into())
    }
}

pub(crate) fn encode(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(b'n'),
        Value::Bool(flag) => out.push(if *flag { b't' } else { b'f' }),
        Value::Number(number) => match number.as_i128() {
            Some(integer) => tagged(b'i', &integer.to_be_bytes(), out),
            None => tagged(b'd', &number.as_f64().unwrap_or_default().to_be_bytes(), out),
        },
        Value::String(text) => encode_text(text, out),
        Value::Array(elements) => {
            tagged(b'a', &(elements.len() as u64).to_be_bytes(), out);
            elements.iter().for_each(|element| encode(element, out));
        }
        Value::Object(members) => {
            tagged(b'o', &(members.len() as u64).to_be_bytes(), out);
            for (key, member) in members {
                encode_text(key, out);
                encode(member, out);
            }
        }
    }
}

fn encode_text(text: &str, out: &mut Vec<u8>) {
    tagged(b's', &(text.len() as u64).to_be_bytes(), out);
    out.extend_from_slice(text.as_bytes());
}

fn tagged(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(bytes);
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Fingerprint {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text.trim_start_matches("sha256:")).map(Self)
    }
}

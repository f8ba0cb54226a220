//! Our settings and the redaction of endpoints. Like the rest of `core/`, it does no I/O.

pub mod launch;
pub mod redact;
pub mod settings;

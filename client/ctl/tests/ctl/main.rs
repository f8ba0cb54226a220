//! The real `sentinelctl` against a real daemon, as a person uses them.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

mod bad_input;
mod decisions;
mod doctor;
mod follow;
mod grpcurl;
mod hook;
mod login;
mod printing;
mod probe;
mod rules;
mod setup;
mod systemd;
mod wrapping;

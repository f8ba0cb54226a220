//! The gRPC contract of `sentineld`. Its messages are also the JSON that we print: see [`json`].

mod convert;
pub mod json;

pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/sentinel.v1.rs"));
}

/// For server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A manifest at its limit, and room for the rest of a request.
pub const MAX_REQUEST_BYTES: usize = sentinel_core::manifest::MAX_BYTES + (1 << 20);

/// Request metadata: the data folder that the client means. A daemon that serves another refuses the call.
pub const DATA_DIR_KEY: &str = "sentinel-data-dir-bin";
/// Request metadata from a client whose config file is broken, and which so cannot be sure of the folder.
/// Only the daemon that runs on that file answers.
pub const CONFIG_KEY: &str = "sentinel-config-bin";

//! The folder through which taps report. A tap leaves each message there as a file, and the daemon deletes the
//! file once it has stored what follows from it, so neither ever waits for the other.
//!
//! A file is named `TIME-SERVER-….KIND`: names sort in the order of observation, and a draft starts with a dot.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use prost::Message;
use sentinel_proto::v1::Spooled;

/// The files that wait, oldest first.
pub fn waiting(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let whole = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = whole.map(fs::DirEntry::path).collect();
    files.sort();
    Ok(files)
}

pub fn read(file: &Path) -> io::Result<Spooled> {
    Spooled::decode(prost::bytes::Bytes::from(fs::read(file)?))
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

//! Replaces a file that another program may be writing at the same moment.

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    fs::{CWD, RenameFlags, renameat_with},
    io::Errno,
};
use tempfile::NamedTempFile;

const ATTEMPTS: usize = 20;

/// Applies `edit` to the file behind any links, keeping its mode and owner. Readers see the old file or the new.
pub fn rewrite(path: &Path, mut edit: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let real = path.canonicalize()?;
        let (before, metadata) = (fs::read(&real)?, fs::metadata(&real)?);
        let after = edit(&before)?;
        if after == before {
            return Ok(());
        }
        let draft = draft(&real, &after, &metadata)?;
        if fs::read(&real)? != before {
            continue;
        }
        // Swapping leaves us holding exactly what we displaced, so an edit in the last instant is not lost.
        let swap = || renameat_with(CWD, draft.path(), CWD, &real, RenameFlags::EXCHANGE);
        match swap() {
            Ok(()) if fs::read(draft.path())? == before => return Ok(()),
            Ok(()) => swap()?,
            // NFS and some others cannot swap.
            Err(Errno::INVAL) => return Ok(draft.persist(&real).map(drop)?),
            Err(error) => return Err(error.into()),
        }
    }
    bail!("another program keeps writing it; close that and try again")
}

/// Fails as [`rewrite`] would, and changes nothing.
pub fn rehearse(path: &Path, edit: impl FnOnce(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    let real = path.canonicalize()?;
    draft(&real, &edit(&fs::read(&real)?)?, &fs::metadata(&real)?).map(drop)
}

fn draft(real: &Path, bytes: &[u8], metadata: &fs::Metadata) -> Result<NamedTempFile> {
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    let mut draft = NamedTempFile::new_in(real.parent().context("it has no folder")?)?;
    draft.write_all(bytes)?;
    fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()))?;
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_lands_meanwhile_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, "old").unwrap();
        let edit = |bytes: &[u8]| {
            if bytes == b"old" {
                fs::write(&path, "old theirs")?;
            }
            Ok([bytes, b" ours"].concat())
        };
        rewrite(&path, edit).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old theirs ours");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

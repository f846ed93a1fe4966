//! Writing a backup.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;
use tar::{Builder, Header};

use super::format::{ARCHIVE, CHECKSUMS, Checksums, IN_ARCHIVE, MANIFEST, Manifest, STATE, Summed};

/// Links are followed, since the archive may be on another disk. This ends a circle of them.
const MAX_DEPTH: usize = 8;

pub struct Packer<W: Write> {
    tar: Builder<W>,
    time: u64,
    checksums: Checksums,
}

/// What belongs to one machine or one moment, what has been set aside, and what is not the gateway's.
fn is_left_out(directory: &Path, name: &str) -> bool {
    [".tmp", "damaged-"].iter().any(|start| name.starts_with(start))
        || name.ends_with(".lock")
        || matches!(name, "line-counts.json" | "lost+found")
        || directory == Path::new(ARCHIVE) && !IN_ARCHIVE.contains(&name)
}

/// The files that a backup of a state directory holds, as paths within it, with their sizes.
pub fn files_in(state_dir: &Path) -> anyhow::Result<Vec<(PathBuf, u64)>> {
    let (mut files, mut directories) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = directories.pop() {
        let whole = state_dir.join(&directory);
        let what = || format!("cannot read {}", whole.display());
        ensure!(directory.iter().count() <= MAX_DEPTH, "{} lies too deep", whole.display());
        for entry in fs::read_dir(&whole).with_context(what)? {
            let name = entry.with_context(what)?.file_name();
            match whole.join(&name).metadata() {
                _ if is_left_out(&directory, &name.to_string_lossy()) => {}
                Ok(found) if found.is_dir() => directories.push(directory.join(name)),
                Ok(found) if found.is_file() => files.push((directory.join(name), found.len())),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error).with_context(what);
                }
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

impl<W: Write> Packer<W> {
    pub fn new(out: W, manifest: &Manifest) -> anyhow::Result<Packer<W>> {
        let time = manifest.time.as_second().try_into().unwrap_or_default();
        let mut packer = Packer { tar: Builder::new(out), time, checksums: Checksums::new() };
        packer.add_json(MANIFEST, manifest)?;
        Ok(packer)
    }

    /// Adds a file as long as it is now, unless it is not there. `name` is its path within the state
    /// directory.
    pub fn add(&mut self, name: &Path, path: &Path) -> anyhow::Result<()> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let found = file.metadata()?;
        let mut header = self.header(found.len(), found.mode());
        let mut contents = Summed::new(file.take(found.len()));
        let added = self.tar.append_data(&mut header, Path::new(STATE).join(name), &mut contents);
        added.with_context(|| format!("cannot copy {}", path.display()))?;
        ensure!(contents.length() == found.len(), "{} has changed; try again", path.display());
        self.checksums.insert(name.to_owned(), contents.sum());
        Ok(())
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        let checksums = std::mem::take(&mut self.checksums);
        self.add_json(CHECKSUMS, &checksums)?;
        Ok(self.tar.into_inner()?.flush()?)
    }

    fn add_json(&mut self, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
        let json = serde_json::to_vec(value)?;
        Ok(self.tar.append_data(&mut self.header(json.len() as u64, 0o640), name, &json[..])?)
    }

    fn header(&self, bytes: u64, mode: u32) -> Header {
        let mut header = Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(mode & 0o777);
        header.set_mtime(self.time);
        header
    }
}

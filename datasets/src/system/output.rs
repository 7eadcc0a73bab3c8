//! Writing to a path that a user gave, which may be a file, a link or a pipe.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use crate::paths::folder_of;

/// The longest chain of links that Linux follows.
const MAX_LINKS: usize = 40;

/// Where writing to `path` lands: an absolute path without links, whether or not anything is there
/// yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    if let Ok(real) = path.canonicalize() {
        return Ok(real);
    }
    let end = link_chain(path)?.pop().unwrap_or_else(|| path.into());
    let Some(parent) = end.parent() else {
        return Ok(end);
    };
    let mut real = real_path(parent)?;
    match end.file_name() {
        Some(name) => real.push(name),
        // The path ends in `..`.
        None => _ = real.pop(),
    }
    // A `..` after a folder that is still to be made can lead back to a link.
    if real != end && real.is_symlink() {
        real_path(&real)
    } else {
        Ok(real)
    }
}

/// `path` made absolute, and then each path that it links to in turn.
fn link_chain(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut chain = vec![std::path::absolute(path)?];
    while let Some(link) = chain.last()
        && let Ok(target) = link.read_link()
    {
        if chain.len() > MAX_LINKS {
            return Err(io::Error::other("its links form a loop"));
        }
        chain.push(folder_of(link).join(target));
    }
    Ok(chain)
}

/// Whether `path` is a pipe, a device or an open descriptor such as /dev/stdout. Those are written
/// into, not replaced.
pub fn is_stream(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else {
        return false;
    };
    if metadata.is_file() {
        link_chain(path).is_ok_and(|chain| chain.iter().any(|link| is_descriptor(link)))
    } else {
        !metadata.is_dir()
    }
}

fn is_descriptor(path: &Path) -> bool {
    folder_of(path).canonicalize().is_ok_and(|folder| {
        folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"))
    })
}

/// An output that is ready to appear. Dropping it leaves nothing behind.
pub struct Pending<'a> {
    destination: Destination<'a>,
    // After the destination, so that its temporary file is gone when the folders are removed.
    _folders: NewFolders,
}

enum Destination<'a> {
    Stream {
        path: &'a Path,
        bytes: &'a [u8],
    },
    File {
        temporary: NamedTempFile,
        path: PathBuf,
    },
}

impl<'a> Pending<'a> {
    /// Does all that can fail for lack of room or permission.
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> io::Result<Self> {
        if is_stream(path) {
            return Ok(Self {
                destination: Destination::Stream { path, bytes },
                _folders: NewFolders::default(),
            });
        }
        let path = real_path(path)?;
        if path.is_dir() {
            return Err(io::Error::other("it is a folder; give the name of a file"));
        }
        let folders = NewFolders::create(folder_of(&path))?;
        // `File::create_new` respects the umask, where a temporary file would be private.
        let mut temporary = tempfile::Builder::new()
            .prefix(".partial-")
            .make_in(folder_of(&path), |path| File::create_new(path))?;
        temporary.write_all(bytes)?;
        temporary.as_file().sync_data()?;
        if let Ok(earlier) = path.metadata() {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(Self {
            destination: Destination::File { temporary, path },
            _folders: folders,
        })
    }

    /// Makes a file appear whole, or writes into a stream.
    pub fn commit(self) -> io::Result<()> {
        match self.destination {
            Destination::File { temporary, path } => temporary
                .persist(path)
                .map(drop)
                .map_err(|failure| failure.error),
            Destination::Stream { path, bytes } => {
                let mut stream = Handle::from_file(File::options().append(true).open(path)?)?;
                // A second handle on a redirected stdout has a position of its own, and the two
                // would overlap.
                if Handle::stdout().is_ok_and(|stdout| stdout == stream) {
                    io::stdout().write_all(bytes)?;
                    io::stdout().flush()
                } else {
                    stream.as_file_mut().write_all(bytes)
                }
            }
        }
    }
}

/// Writes a file whole or not at all, through any link, or else into a stream.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Pending::new(path, bytes)?.commit()
}

/// The folders that were made for an output. Dropping it removes those that stayed empty.
#[derive(Debug, Default)]
pub struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    /// Makes `folder` and those above it, through any link.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let folder = real_path(folder)?;
        let missing = Self(
            folder
                .ancestors()
                .take_while(|folder| !folder.exists())
                .map(PathBuf::from)
                .collect(),
        );
        fs::create_dir_all(&folder)?;
        Ok(missing)
    }

    /// Whether the folder was there before.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
                _ = fs::remove_dir(folder);
            }
        }
    }
}

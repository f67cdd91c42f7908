//! Finds the real `helm` and `kubectl` behind the shims.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::util::error::Error;

/// Set to `off`, this makes the shims pass everything through.
pub const HOOK_VARIABLE: &str = "HELM_DRIFT_HOOK";
const OUR_FILE_NAME: &str = "helm-drift";

/// Whether [`HOOK_VARIABLE`] turns the shims off.
pub fn hook_is_off() -> bool {
    let setting = std::env::var(HOOK_VARIABLE).unwrap_or_default();
    ["off", "0", "false"].contains(&setting.to_lowercase().as_str())
}

/// The file name that this process was started under.
pub fn own_name() -> String {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The arguments of this process.
pub fn own_words() -> Result<Vec<String>, Error> {
    let words = std::env::args_os()
        .enumerate()
        .skip(1)
        .map(|(position, word)| {
            word.into_string().map_err(|_| {
                Error::system(format!("argument {position} is not valid UTF-8"))
                    .hint("rename the file, or retype the value")
            })
        });
    words.collect()
}

/// The program that `name` stands for, as a shell would find it, but never a shim.
pub fn find_real(name: &OsStr) -> Option<PathBuf> {
    let path = Path::new(name);
    if path.components().count() > 1 {
        if !is_ours(path) {
            return is_executable(path).then(|| path.to_owned());
        }
        return find_real(path.file_name()?);
    }
    let mut candidates: Vec<PathBuf> = on_path(name).collect();
    if *name == *own_name() {
        // What stands before the shim may be a version manager's wrapper that has just started it.
        let shim = candidates.iter().position(|candidate| is_ours(candidate));
        candidates.rotate_left(shim.unwrap_or_default());
    }
    candidates.into_iter().find(|candidate| !is_ours(candidate))
}

/// The error of a shim with nothing behind it.
pub fn only_the_shim(name: &str) -> Error {
    Error::system(format!("the only {name} on PATH is helm-drift's shim")).hint(format!(
        "install {name}, or remove the shims with `helm drift hook uninstall`"
    ))
}

/// Every program of that name on PATH, in order.
pub fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    // An empty entry means the working directory.
    folders
        .into_iter()
        .map(move |folder| Path::new(".").join(folder).join(name))
        .filter(|path| is_executable(path))
}

/// Whether `path` is this program, or a link to any installation of it, even a removed one.
pub fn is_ours(path: &Path) -> bool {
    let targets = [path.read_link(), path.canonicalize()];
    targets
        .into_iter()
        .flatten()
        .any(|target| target.ends_with(OUR_FILE_NAME))
        || is_this_program(path)
}

/// Whether `path` leads to the very file that this process runs.
pub fn is_this_program(path: &Path) -> bool {
    let identity = |path: &Path| {
        path.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    let own_identity = std::env::current_exe().ok().and_then(|own| identity(&own));
    own_identity.is_some() && identity(path) == own_identity
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

//! The shims on disk: links to this program, named `helm` and `kubectl`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{cannot, installed_program, shown};
use crate::os::programs;
use crate::util::error::{Error, Result};

pub const SHIMS: [&str; 2] = ["helm", "kubectl"];

pub fn default_folder() -> Result<PathBuf> {
    let stated = std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let data = stated.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let data = data.ok_or_else(|| {
        Error::system("there is no home folder").hint("name a folder for the shims")
    })?;
    Ok(data.join("helm-drift/shims"))
}

pub fn install(folder: &Path) -> Result<String> {
    if folder.as_os_str().as_encoded_bytes().contains(&b':') {
        return Err(
            Error::system("a folder with a colon in its path cannot be on PATH")
                .hint("choose another folder"),
        );
    }
    let (program, links) = (installed_program()?, SHIMS.map(|name| folder.join(name)));
    if let Some(taken) = links
        .iter()
        .find(|link| link.symlink_metadata().is_ok() && !is_shim(link))
    {
        return Err(Error::system(format!(
            "{} is already there, and is not a shim; nothing was changed",
            shown(taken)
        ))
        .hint("choose a folder of their own for the shims, or name none to get the default"));
    }
    fs::create_dir_all(folder).map_err(cannot("make", folder))?;
    for link in &links {
        if is_shim(link) {
            fs::remove_file(link).map_err(cannot("replace", link))?;
        }
        symlink(&program, link).map_err(cannot("write", link))?;
    }
    let comes_first = |name| {
        programs::on_path(OsStr::new(name))
            .next()
            .is_some_and(|found| is_shim(&found))
    };
    let next_step = if SHIMS.into_iter().all(comes_first) {
        "They come first on PATH. A shell that is already open needs `hash -r`.\n".to_owned()
    } else {
        how_to_put_first(folder)
    };
    Ok(format!(
        "The helm and kubectl shims are in {}.\n{next_step}",
        shown(folder)
    ))
}

pub fn how_to_put_first(folder: &Path) -> String {
    let folder = shown(folder);
    format!(
        "To use the shims, put their folder first on PATH:\n\n\
         \x20 bash (~/.bashrc), zsh (~/.zshrc):   export PATH={folder}:\"$PATH\"\n\
         \x20 fish (~/.config/fish/config.fish):  fish_add_path --path --move {folder}\n"
    )
}

/// The shim of that name, whether or not it is in use. One that works goes before one that does not.
pub fn find(name: &str, folder: Option<&Path>) -> Option<PathBuf> {
    places(folder)
        .into_iter()
        .filter_map(|folder| std::path::absolute(folder.join(name)).ok())
        .filter(|link| is_shim(link))
        .min_by_key(|link| !link.exists())
}

/// Where to look for shims: in the folder that was named, or else in the default one and on PATH.
fn places(folder: Option<&Path>) -> Vec<PathBuf> {
    let on_path =
        || std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    match folder {
        Some(folder) => vec![folder.to_owned()],
        None => default_folder().into_iter().chain(on_path()).collect(),
    }
}

pub fn uninstall(folder: Option<&Path>) -> Result<String> {
    let mut removed = String::new();
    for link in places(folder)
        .iter()
        .flat_map(|folder| SHIMS.map(|name| folder.join(name)))
        .filter(|link| is_shim(link))
    {
        fs::remove_file(&link).map_err(cannot("remove", &link))?;
        removed += &format!("Removed {}.\n", shown(&link));
    }
    Ok(match folder {
        _ if !removed.is_empty() => removed + "A shell that is already open needs `hash -r`.\n",
        Some(folder) => format!("There are no shims in {}.\n", shown(folder)),
        None => "There are no shims on PATH or in the default folder. If they are elsewhere, name the folder.\n".into(),
    })
}

fn is_shim(path: &Path) -> bool {
    path.is_symlink() && programs::is_ours(path)
}

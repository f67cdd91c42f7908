//! `helm drift hook status`: which shims are in place, and what to do where they have no effect.

use std::ffi::OsStr;
use std::path::Path;

use super::links::{self, SHIMS};
use super::shown;
use super::stand_in::{self, DiffPlugin};
use crate::cli::helm_diff::INTERFACE_VERSION;
use crate::os::programs::{self, HOOK_VARIABLE};

struct State {
    fact: String,
    next_step: Option<String>,
}

impl State {
    fn fine(fact: String) -> Self {
        Self {
            fact,
            next_step: None,
        }
    }

    fn needs(fact: String, next_step: String) -> Self {
        Self {
            fact,
            next_step: Some(next_step),
        }
    }
}

pub fn describe(folder: Option<&Path>) -> String {
    let mut states = Vec::from(SHIMS.map(|name| shim(name, folder)));
    states.push(diff_plugin());
    if programs::hook_is_off() {
        states.push(State::needs(
            format!("{HOOK_VARIABLE} turns the shims off here, so they pass everything through."),
            format!("To turn them on, unset {HOOK_VARIABLE}.\n"),
        ));
    }
    let mut text: String = states.iter().map(|it| format!("{}\n", it.fact)).collect();
    let mut steps: Vec<_> = states.into_iter().filter_map(|it| it.next_step).collect();
    // The two shims usually need the same.
    steps.dedup();
    for step in steps {
        text += &format!("\n{step}");
    }
    text
}

fn shim(name: &str, named: Option<&Path>) -> State {
    let first = programs::on_path(OsStr::new(name)).next();
    let in_use = first.clone().filter(|path| programs::is_ours(path));
    let Some(link) = in_use.clone().or_else(|| links::find(name, named)) else {
        return State::needs(
            format!("The {name} shim is not installed."),
            format!("To install the shims, run {}.\n", install_command(named)),
        );
    };
    let folder = link.parent().unwrap_or(&link);
    let subject = format!("The {name} shim in {}", shown(folder));
    let relink = format!(
        "To link the shims to this helm-drift, run {}.\n",
        install_command(Some(folder))
    );
    if !link.exists() {
        return State::needs(format!("{subject} links to a binary that is gone."), relink);
    }
    if in_use.is_none() {
        let fact = match first {
            Some(first) if is_on_path(&link) => {
                format!("{subject} is on PATH, but {} comes first.", shown(&first))
            }
            _ => format!("{subject} is not on PATH."),
        };
        return State::needs(fact, links::how_to_put_first(folder));
    }
    let Some(real) = programs::find_real(OsStr::new(name)) else {
        return State::needs(
            format!("{subject} is first on PATH, but there is no {name} behind it."),
            format!("To use that shim, install {name}.\n"),
        );
    };
    let fact = format!("{subject} is first on PATH, and guards {}.", shown(&real));
    if programs::is_this_program(&link) {
        State::fine(fact)
    } else {
        State::needs(format!("{fact} It runs another helm-drift."), relink)
    }
}

fn is_on_path(link: &Path) -> bool {
    let folder = |path: &Path| path.parent()?.canonicalize().ok();
    programs::on_path(link.file_name().unwrap_or_default()).any(|it| folder(&it) == folder(link))
}

fn install_command(folder: Option<&Path>) -> String {
    let folder = folder.map_or_else(String::new, |it| format!(" {}", shown(it)));
    format!("`helm drift hook install{folder}`")
}

/// Helm finds a plugin by its name, so PATH has no say here.
fn diff_plugin() -> State {
    let renew = |problem: String| {
        State::needs(
            format!("The helm-diff stand-in {problem}."),
            "To renew the stand-in, run `helm drift hook helm-diff`.\n".to_owned(),
        )
    };
    match stand_in::diff_plugin() {
        Err(_) => State::needs(
            "Only Helm knows whether the helm-diff stand-in is installed.".to_owned(),
            "To find out, run this as `helm drift hook status`.\n".to_owned(),
        ),
        Ok(None) => State::fine(
            "The helm-diff stand-in is not installed; `helm drift hook helm-diff` installs it."
                .to_owned(),
        ),
        Ok(Some(DiffPlugin::Other { folder })) => State::fine(format!(
            "The helm-diff stand-in is not installed; `helm diff` runs the plugin in {}.",
            shown(&folder)
        )),
        Ok(Some(DiffPlugin::StandIn { program, version })) => {
            if !program.exists() {
                renew("links to a binary that is gone".to_owned())
            } else if !programs::is_this_program(&program) {
                renew("runs another helm-drift".to_owned())
            } else if version != INTERFACE_VERSION {
                // helmfile reads the version from the manifest, which an update does not rewrite.
                renew(format!(
                    "is installed as version {version}, but now follows {INTERFACE_VERSION}"
                ))
            } else {
                State::fine(
                    "The helm-diff stand-in is installed, so `helm diff` runs helm-drift."
                        .to_owned(),
                )
            }
        }
    }
}

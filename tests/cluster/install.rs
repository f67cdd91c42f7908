//! Installing the plugin outside the checkout, in each way that the manual gives.

mod download;
mod forge;
mod signing;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::plan::fixtures::{config_map, named};
use crate::support::{Helm, Output, Run, Sandbox, binary, repository};

const HELMS: [Helm; 3] = [Helm::V3_14, Helm::V3_19, Helm::V4_2];

fn without_plugin(helm: Helm) -> Sandbox {
    let sandbox = Sandbox::new(helm);
    fs::remove_dir_all(sandbox.plugin()).unwrap();
    sandbox
}

/// A sandbox with no plugin, and the release `shop` edited by hand.
fn bare(helm: Helm) -> Sandbox {
    let sandbox = without_plugin(helm);
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&named("settings", &config_map("a: '1'"))),
    ]);
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("v1", "ConfigMap", "settings"),
        json!({"data": {"a": "by-hand"}}),
    );
    sandbox
}

#[track_caller]
fn runs_a_diff(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named(
        "settings",
        &config_map("a: by-hand, b: from-the-chart"),
    ));
    sandbox
        .drift(&["diff", "shop", &chart, "--detailed-exitcode"])
        .exits(2)
        .says("from-the-chart");
}

fn install(sandbox: &Sandbox, source: &str) -> Output {
    install_with(sandbox, source, &[])
}

fn install_with(sandbox: &Sandbox, source: &str, flags: &[&str]) -> Output {
    let unsigned: &[&str] = if sandbox.helm == Helm::V4_2 {
        &["--verify=false"]
    } else {
        &[]
    };
    sandbox.helm(&[&["plugin", "install", source], unsigned, flags].concat())
}

fn plugins(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.plugin().parent().unwrap()).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect()
}

fn git(sandbox: &Sandbox, folder: &str, arguments: &[&str]) {
    let author = [
        "-C",
        folder,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
    ];
    sandbox
        .command("git", &[&author, arguments].concat())
        .run()
        .succeeds();
}

/// A git repository with the plugin's own files around a tiny crate, which spares a second build of
/// the real one.
fn checkout(sandbox: &Sandbox, name: &str) -> String {
    let folder = sandbox.folder().join(name).to_str().unwrap().to_owned();
    let package = "name = \"helm-drift\"\nversion = \"0.1.0\"\n";
    sandbox.write(
        format!("{name}/Cargo.toml"),
        &format!("[package]\n{package}edition = \"2024\"\n"),
    );
    sandbox.write(
        format!("{name}/Cargo.lock"),
        &format!("version = 4\n\n[[package]]\n{package}"),
    );
    fs::create_dir(Path::new(&folder).join("scripts")).unwrap();
    for file in [
        "plugin.yaml",
        "plugin.complete",
        "install.sh",
        "scripts/download",
        "scripts/package",
        "LICENSE",
        ".gitignore",
    ] {
        fs::copy(repository().join(file), Path::new(&folder).join(file)).unwrap();
    }
    git(sandbox, &folder, &["init", "-q"]);
    commit_program(sandbox, &folder, "first build");
    folder
}

fn commit_program(sandbox: &Sandbox, folder: &str, prints: &str) {
    sandbox.write(
        format!("{folder}/src/main.rs"),
        &format!("fn main() {{ println!(\"{prints}\"); }}"),
    );
    git(sandbox, folder, &["add", "-A"]);
    git(sandbox, folder, &["commit", "-qm", prints]);
}

fn with_on_path(sandbox: &Sandbox, folder: &Path) -> Sandbox {
    sandbox.with_variable(
        "PATH",
        format!("{}:{}", folder.display(), sandbox.search_path().display()),
    )
}

fn with_rust(sandbox: &Sandbox) -> Sandbox {
    with_on_path(sandbox, Path::new(env!("CARGO")).parent().unwrap())
}

/// Where a system's own cargo is in /usr/bin, this one stands in front of it and fails.
fn without_rust(sandbox: &Sandbox) -> Sandbox {
    let folder = sandbox.home().join("no-rust");
    fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("/usr/bin/false", folder.join("cargo")).unwrap();
    with_on_path(sandbox, &folder)
}

#[test]
fn a_folder_or_a_git_url_installs_a_plugin_that_runs_a_diff() {
    for helm in HELMS {
        let sandbox = bare(helm).with_variable("HELM_DRIFT_BINARY", binary());
        for source in [
            checkout(&sandbox, "a folder"),
            format!("file://{}", checkout(&sandbox, "remote")),
        ] {
            install(&sandbox, &source).succeeds();
            runs_a_diff(&sandbox);
            let program = plugins(&sandbox)[0].join("bin/kubectl-release_fix");
            sandbox
                .command(program, &["--help"])
                .run()
                .succeeds()
                .says("release-fix");
            sandbox.helm(&["plugin", "uninstall", "drift"]).succeeds();
        }
    }
}

#[test]
fn an_update_builds_the_new_source_and_does_not_keep_the_old_binary() {
    for helm in HELMS {
        let sandbox = with_rust(&bare(helm));
        let (remote, target) = (
            checkout(&sandbox, "remote"),
            sandbox.home().join("build output"),
        );
        let sandbox = sandbox.with_variable("CARGO_TARGET_DIR", &target);
        install(&sandbox, &format!("file://{remote}")).succeeds();
        sandbox.drift(&[]).succeeds().says("first build");
        assert!(
            target.join("release/helm-drift").exists()
                && !plugins(&sandbox)[0].join("target").exists()
        );

        commit_program(&sandbox, &remote, "second build");
        sandbox.helm(&["plugin", "update", "drift"]).succeeds();
        sandbox.drift(&[]).succeeds().says("second build");
    }
}

#[test]
fn a_stale_binary_in_a_checkout_never_stands_in_for_a_build() {
    let sandbox = bare(Helm::V3_19);
    let folder = checkout(&sandbox, "source");
    let hook = |sandbox: &Sandbox| {
        sandbox
            .command("sh", &[&format!("{folder}/install.sh"), "--hook"])
            .run()
    };
    hook(&with_rust(&sandbox)).succeeds();
    hook(&without_rust(&sandbox)).exits(1).says("build failed");
    sandbox.write("source/src/main.rs", "does not compile");
    hook(&with_rust(&sandbox)).exits(1).says("build failed");
}

#[test]
fn the_release_archive_installs_without_rust() {
    let builder = bare(Helm::V3_19).with_variable("HELM_DRIFT_BINARY", binary());
    let arguments = [
        "--out",
        "dist",
        "--url",
        "https://downloads.example.com/v1/",
    ];
    let made = builder
        .command(repository().join("scripts/package"), &arguments)
        .run()
        .succeeds()
        .stdout;
    let [archive, manifest] = made.lines().collect::<Vec<_>>()[..] else {
        panic!("{made}")
    };

    let digest = ring::digest::digest(&ring::digest::SHA256, &fs::read(archive).unwrap());
    let sum: String = digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let name = archive.rsplit('/').next().unwrap();
    assert_eq!(
        fs::read_to_string(format!("{archive}.sha256")).unwrap(),
        format!("{sum}  {name}\n")
    );
    let krew: Value = serde_yaml::from_str(&fs::read_to_string(manifest).unwrap()).unwrap();
    let platform = &krew["spec"]["platforms"][0];
    assert_eq!(
        krew["spec"]["version"],
        concat!("v", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(
        [&platform["sha256"], &platform["uri"]],
        [&sum, &format!("https://downloads.example.com/v1/{name}")]
    );

    for helm in HELMS {
        let sandbox = without_rust(&bare(helm));
        if helm == Helm::V4_2 {
            install(&sandbox, archive).succeeds();
        } else {
            sandbox.command("tar", &["-xzf", archive]).run().succeeds();
            for file in platform["files"].as_array().unwrap() {
                assert!(
                    sandbox
                        .folder()
                        .join(file["from"].as_str().unwrap())
                        .is_file(),
                    "{file}"
                );
            }
            install(&sandbox, "./helm-drift").succeeds();
        }
        runs_a_diff(&sandbox);
    }
}

#[test]
fn run_by_hand_it_registers_both_plugins_once() {
    for helm in HELMS {
        let sandbox = bare(helm).with_variable("HELM_DRIFT_BINARY", binary());
        let programs = sandbox.home().join("bin");
        fs::create_dir(&programs).unwrap();
        let sandbox = with_on_path(&sandbox, &programs);
        let installer = format!("{}/install.sh", checkout(&sandbox, "source"));
        for _ in 0..2 {
            sandbox
                .command(&installer, &[])
                .run()
                .succeeds()
                .says(programs.to_str().unwrap());
            assert_eq!(plugins(&sandbox).len(), 1);
        }
        runs_a_diff(&sandbox);
        sandbox.release_fix(&["shop"]).succeeds();
        assert!(programs.join("kubectl_complete-release_fix").exists());
    }
}

#[test]
fn a_second_plugin_named_drift_is_never_left_installed() {
    for helm in HELMS {
        let sandbox = bare(helm).with_variable("HELM_DRIFT_BINARY", binary());
        let other = sandbox.plugin().with_file_name("someone-elses");
        sandbox.write(
            other.join("plugin.yaml"),
            "name: \"drift\"\nversion: 9.0.0\ncommand: echo the other plugin\n",
        );
        let folder = checkout(&sandbox, "source");
        let by_hand = sandbox
            .command(format!("{folder}/install.sh"), &["--bin-dir", "programs"])
            .run();
        for attempt in [
            by_hand,
            install(&sandbox, &folder),
            install(&sandbox, &format!("file://{folder}")),
        ] {
            attempt.exits(1).says("helm plugin uninstall drift");
        }
        assert_eq!(plugins(&sandbox), [other]);
        sandbox.drift(&[]).succeeds().says("the other plugin");
        assert!(
            Path::new(&folder).join("install.sh").exists(),
            "withdrawing must not delete the source"
        );
    }
}

#[test]
fn the_demo_runs_and_leaves_nothing_behind() {
    let tools = Helm::V3_19.folder().ancestors().nth(2).unwrap().to_owned();
    let sandbox = Sandbox::new(Helm::V4_2)
        .with_variable("HELM_DRIFT_BINARY", binary())
        .with_variable("LAB_TOOLS", tools);
    let sandbox = sandbox.with_variable("HELM_KUBEAPISERVER", sandbox.lab.server());
    let (mark, kubeconfig) = (sandbox.mark(), fs::read(&sandbox.kubeconfig).unwrap());
    sandbox
        .command(repository().join("scripts/demo"), &[])
        .run()
        .succeeds()
        .says("kubectl-annotate")
        .says("(exit 4)");
    assert_eq!(sandbox.requests_since(mark).len(), 0);
    assert_eq!(fs::read(&sandbox.kubeconfig).unwrap(), kubeconfig);
    assert_eq!(plugins(&sandbox), [sandbox.plugin()]);
    assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
}

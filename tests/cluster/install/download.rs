//! An install from git that takes the release's binary, and each case in which it must not.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::forge::{Downloads, Forge};
use super::{commit_program, git, install_with, plugins, with_rust, without_plugin};
use crate::support::{Helm, Output, Run, Sandbox};

const BOTH: [Helm; 2] = [Helm::V3_19, Helm::V4_2];

/// A PATH with Helm and the system's programs, except these.
fn lacking(sandbox: &Sandbox, programs: &[&str]) -> Sandbox {
    let folder = sandbox.home().join(format!("no-{}", programs.join("-")));
    fs::create_dir(&folder).unwrap();
    let system = ["/usr/bin", "/bin"].map(|folder| fs::read_dir(folder).unwrap());
    for entry in system.into_iter().flatten().flatten() {
        let link = folder.join(entry.file_name());
        if !link.is_symlink() && !programs.iter().any(|name| entry.file_name() == *name) {
            symlink(entry.path(), link).unwrap();
        }
    }
    let path = std::env::join_paths([sandbox.helm.folder(), folder]).unwrap();
    sandbox.with_variable("PATH", path)
}

/// A user without Rust, a repository with the release 1.0.0, and that release's archive.
fn released(helm: Helm) -> (Sandbox, Forge, PathBuf) {
    let sandbox = lacking(&without_plugin(helm), &["cargo"]);
    let forge = Forge::start(&sandbox);
    let archive = forge.release("1.0.0");
    (sandbox, forge, archive)
}

fn install(sandbox: &Sandbox, forge: &Forge) -> Output {
    install_with(sandbox, &forge.git_url(), &[])
}

fn update(sandbox: &Sandbox) -> Output {
    sandbox.helm(&["plugin", "update", "drift"])
}

fn hook(sandbox: &Sandbox, folder: &str) -> Output {
    sandbox
        .command("sh", &[&format!("{folder}/install.sh"), "--hook"])
        .run()
}

fn checksum_of(archive: &Path) -> PathBuf {
    archive.with_extension("tgz.sha256")
}

#[track_caller]
fn runs(sandbox: &Sandbox, prints: &str) {
    assert_eq!(sandbox.drift(&[]).succeeds().stdout.trim(), prints);
}

#[track_caller]
fn installs_nothing(sandbox: &Sandbox, forge: &Forge) -> Output {
    let output = install(sandbox, forge)
        .exits(1)
        .says("Nothing was installed");
    assert_eq!(plugins(sandbox), Vec::<PathBuf>::new());
    assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
    output
}

#[test]
fn a_release_is_downloaded_from_the_origin_and_needs_no_rust() {
    for helm in super::HELMS {
        let (sandbox, forge, _) = released(helm);
        install(&sandbox, &forge).succeeds().says(&format!(
            "Downloading {}/acme/drift/releases/download/v1.0.0/helm-drift-1.0.0-",
            forge.address
        ));
        runs(&sandbox, "release 1.0.0");
        assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);

        forge.release("1.1.0");
        update(&sandbox).succeeds().never_says("stays at");
        runs(&sandbox, "release 1.1.0");
    }
}

#[test]
fn a_named_version_is_installed_and_an_update_leaves_it_there() {
    for helm in BOTH {
        let (sandbox, forge, _) = released(helm);
        forge.release("1.1.0");
        commit_program(&sandbox, &forge.source, "unreleased");
        forge.push();
        installs_nothing(&sandbox, &forge)
            .says("not at the tag v1.1.0")
            .says("needs Rust")
            .says("--version '*'");

        for (version, prints) in [("v1.0.0", "release 1.0.0"), ("*", "release 1.1.0")] {
            install_with(&sandbox, &forge.git_url(), &["--version", version]).succeeds();
            runs(&sandbox, prints);
            update(&sandbox).succeeds().says("stays at the version");
            runs(&sandbox, prints);
            sandbox.helm(&["plugin", "uninstall", "drift"]).succeeds();
        }
    }
}

#[test]
fn a_failed_check_installs_nothing_and_does_not_build() {
    for helm in BOTH {
        let (sandbox, forge, archive) = released(helm);
        let checksum = checksum_of(&archive);
        let good = fs::read(&checksum).unwrap();
        // A whole archive of the right commit, so that only the checksum speaks against it.
        let evidence = sandbox.folder().join("it ran");
        let program = format!("#!/bin/sh\ntouch '{}'\n", evidence.display());
        forge.package("v1.0.0", &program);

        fs::write(&checksum, good).unwrap();
        for user in [&sandbox, &with_rust(&sandbox)] {
            installs_nothing(user, &forge).says("does not match its checksum");
        }
        for text in ["", "<html>Sign in</html>"] {
            fs::write(&checksum, text).unwrap();
            installs_nothing(&sandbox, &forge).says("does not hold a SHA-256 checksum");
        }
        fs::remove_file(&checksum).unwrap();
        installs_nothing(&sandbox, &forge).says("has no checksum");
        assert!(!evidence.exists());

        forge.package("v1.0.0", "#!/bin/sh\nexit 1\n");
        installs_nothing(&sandbox, &forge).says("does not run on this machine");

        forge.package("v1.0.0", &program);
        install(&sandbox, &forge).succeeds();
        assert!(evidence.exists());
    }
}

#[test]
fn a_failing_server_installs_nothing_unless_a_build_is_asked_for() {
    for helm in BOTH {
        let (sandbox, forge, _) = released(helm);
        let builder = with_rust(&sandbox);
        for (user, downloads, cause) in [
            (&sandbox, Downloads::Fail, "status 503"),
            (&builder, Downloads::BreakOff, "curl failed with exit 18"),
        ] {
            forge.let_downloads(downloads);
            installs_nothing(user, &forge)
                .says(cause)
                .says("HELM_DRIFT_BUILD=1");
        }
        forge.take_requests();
        install(&builder.with_variable("HELM_DRIFT_BUILD", "1"), &forge).succeeds();
        runs(&sandbox, "first build");
        assert_eq!(forge.take_requests(), [""; 0]);
    }
}

#[test]
fn without_an_archive_for_the_platform_it_builds_or_asks_for_rust() {
    for helm in BOTH {
        let (sandbox, forge, archive) = released(helm);
        fs::remove_file(archive).unwrap();
        installs_nothing(&sandbox, &forge)
            .says("v1.0.0 has no archive for")
            .says("needs Rust");
        install(&with_rust(&sandbox), &forge).succeeds();
        runs(&sandbox, "first build");
    }
}

#[test]
fn a_failed_update_leaves_no_other_binary_and_says_how_to_finish() {
    for helm in BOTH {
        let (sandbox, forge, _) = released(helm);
        install(&sandbox, &forge).succeeds();
        let checksum = checksum_of(&forge.release("1.1.0"));
        let good = fs::read(&checksum).unwrap();
        fs::write(&checksum, "0".repeat(64)).unwrap();
        let failed = update(&sandbox).exits(1).says("has no binary now");
        let programs = plugins(&sandbox)[0].join("bin");
        assert_eq!(fs::read_dir(programs).unwrap().count(), 0);

        fs::write(&checksum, good).unwrap();
        let advice = failed.stderr.split_once("To try again, run: ").unwrap().1;
        sandbox
            .command("sh", &["-c", advice.lines().next().unwrap()])
            .run()
            .succeeds();
        runs(&sandbox, "release 1.1.0");

        commit_program(&sandbox, &forge.source, "unreleased");
        forge.push();
        update(&sandbox).exits(1).says("needs Rust");
        update(&with_rust(&sandbox)).succeeds();
        runs(&sandbox, "unreleased");
    }
}

#[test]
fn a_checkout_takes_the_release_only_while_it_is_the_released_code() {
    let (sandbox, forge, _) = released(Helm::V3_19);
    git(&sandbox, ".", &["clone", "-q", &forge.git_url(), "mine"]);
    sandbox
        .command("sh", &["mine/install.sh", "--bin-dir", "programs"])
        .run()
        .succeeds();
    runs(&sandbox, "release 1.0.0");

    forge.take_requests();
    let added = sandbox.write("mine/build.rs", "fn main() {}");
    hook(&sandbox, "mine")
        .exits(1)
        .says("local changes")
        .says("still runs its earlier binary");
    fs::remove_file(added).unwrap();
    sandbox.write("mine/src/main.rs", "fn main() { println!(\"edited\"); }");
    hook(&with_rust(&sandbox), "mine").succeeds();
    runs(&sandbox, "edited");
    assert_eq!(forge.take_requests(), [""; 0]);

    let mine = sandbox.folder().join("mine");
    commit_program(&sandbox, mine.to_str().unwrap(), "retagged");
    git(&sandbox, "mine", &["tag", "-f", "v1.0.0"]);
    hook(&with_rust(&sandbox), "mine")
        .succeeds()
        .says("not made from this checkout's commit");
    runs(&sandbox, "retagged");
}

#[test]
fn the_users_own_checkout_outlives_a_failure_and_builds_without_a_server() {
    for helm in BOTH {
        let (sandbox, forge, _) = released(helm);
        git(&sandbox, ".", &["clone", "-q", &forge.git_url(), "mine"]);
        forge.let_downloads(Downloads::Fail);
        install_with(&sandbox, "./mine", &[]).exits(1).says("503");
        assert_eq!(plugins(&sandbox), Vec::<PathBuf>::new());
        install_with(&with_rust(&sandbox), "./mine", &[])
            .succeeds()
            .says("Building from source instead");
        runs(&sandbox, "first build");
    }
}

#[test]
fn an_archive_of_changed_code_is_not_taken_for_the_release() {
    let (sandbox, forge, _) = released(Helm::V3_19);
    sandbox.write("source/src/main.rs", "fn main() {}");
    forge.package("v1.0.0", "#!/bin/sh\n");
    installs_nothing(&sandbox, &forge).says("not made from this checkout's commit");
}

#[test]
fn every_form_of_origin_leads_to_its_own_host() {
    let (sandbox, forge, _) = released(Helm::V3_19);
    // As the proxy, the server learns the host, and lets nothing leave this machine.
    let sandbox = sandbox.with_variable("https_proxy", &forge.address);
    for (origin, port) in [
        ("https://git.test/acme/drift", ""),
        ("https://git.test/acme/drift.git/", ""),
        ("https://me:hunter2@git.test:8443/acme/drift.git", ":8443"),
        ("git@git.test:acme/drift.git", ""),
        ("git.test:/acme/drift", ""),
        ("ssh://git@git.test/acme/drift.git", ""),
        ("ssh://git@git.test:2222/acme/drift.git", ""),
    ] {
        git(&sandbox, "source", &["config", "remote.origin.url", origin]);
        hook(&sandbox, "source")
            .exits(1)
            .says(&format!(
                "cannot download https://git.test{port}/acme/drift/releases/download/v1.0.0/"
            ))
            .never_says("hunter2");
        let port = if port.is_empty() { ":443" } else { port };
        assert_eq!(forge.take_requests(), [format!("CONNECT git.test{port}")]);
    }
}

#[test]
fn a_mirror_serves_a_clone_whose_origin_has_no_releases() {
    for helm in BOTH {
        let (sandbox, forge, _) = released(helm);
        let origin = format!("file://{}", forge.source);
        let from = |mirror: &str| {
            let sandbox = sandbox.with_variable("HELM_DRIFT_RELEASES_URL", mirror);
            install_with(&sandbox, &origin, &[])
        };
        from("").exits(1).says("origin is not on a server");
        from("mirror.test").exits(1).says("must start with https");
        let address = forge.address.replace("://", "://me:hunter2@");
        from(&format!("{address}/acme/drift/assets/"))
            .succeeds()
            .never_says("hunter2");
        runs(&sandbox, "release 1.0.0");
    }
}

#[test]
fn a_missing_tool_is_replaced_or_named() {
    let (sandbox, forge, _) = released(Helm::V3_19);
    installs_nothing(&lacking(&sandbox, &["cargo", "curl"]), &forge).says("curl is not on PATH");
    let no_digest = lacking(&sandbox, &["sha256sum", "shasum", "openssl"]);
    installs_nothing(&no_digest, &forge).says("needs sha256sum, shasum or openssl");
    install(&lacking(&sandbox, &["sha256sum", "shasum"]), &forge).succeeds();
    runs(&sandbox, "release 1.0.0");
}

//! `scripts/sign`, held against Helm 4's own verification.

use std::fs;
use std::path::{Path, PathBuf};

use super::forge::Forge;
use super::{plugins, without_plugin};
use crate::support::{Helm, Output, Run, Sandbox, repository};

/// Makes a throwaway key, and returns its secret half. Its agent ends with the command.
fn new_key(sandbox: &Sandbox, passphrase: &str) -> String {
    // gpg's slow hashing of the passphrase would cost seconds.
    let script = r#"
        export GNUPGHOME=$(mktemp -d)
        trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
        echo s2k-count 65536 >"$GNUPGHOME/gpg-agent.conf"
        set -- --batch --pinentry-mode loopback --passphrase "$0"
        gpg "$@" --quick-generate-key 'Releases <releases@example.com>' rsa2048 sign never >&2
        gpg "$@" --armor --export-secret-keys"#;
    let mut command = sandbox.command("sh", &["-ec", script, passphrase]);
    command.run().succeeds().stdout
}

fn sign(sandbox: &Sandbox, folder: &Path, key: &str, passphrase: &str) -> Output {
    sandbox
        .with_variable("SIGNING_KEY", key)
        .with_variable("SIGNING_PASSPHRASE", passphrase)
        .command(
            repository().join("scripts/sign"),
            &[folder.to_str().unwrap()],
        )
        .run()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn helm_4_takes_a_signed_archive_and_refuses_a_tampered_one() {
    let sandbox = without_plugin(Helm::V4_2);
    let forge = Forge::start(&sandbox);
    let archive = forge.release("1.0.0");
    let folder = archive.parent().unwrap();
    let name = archive.file_name().unwrap().to_str().unwrap();
    let url = format!(
        "{}/acme/drift/releases/download/v1.0.0/{name}",
        forge.address
    );
    let keyring = folder.join("helm-drift-keyring.gpg");
    let helm = |action: &str, source: &str, keyring: &Path| {
        let keyring = keyring.to_str().unwrap();
        sandbox.helm(&["plugin", action, source, "--keyring", keyring])
    };

    sign(&sandbox, folder, &new_key(&sandbox, ""), "").succeeds();
    let strangers = sandbox.folder().join("stranger.gpg");
    fs::rename(&keyring, &strangers).unwrap();
    let other = folder.join("helm-drift-1.0.0-another-platform.tgz");
    fs::copy(&archive, &other).unwrap();
    sign(&sandbox, folder, &new_key(&sandbox, "a b"), "a b").succeeds();
    assert_eq!(files(&sandbox.temporary()), Vec::<PathBuf>::new());
    assert!(!sandbox.home().join(".gnupg").exists());
    helm("verify", other.to_str().unwrap(), &keyring).succeeds();

    for source in [archive.to_str().unwrap(), &url] {
        helm("install", source, &strangers)
            .exits(1)
            .says("unknown entity");
        helm("install", source, &keyring)
            .succeeds()
            .says("Signed by: Releases <releases@example.com>");
        sandbox.drift(&[]).succeeds().says("release 1.0.0");
        sandbox.helm(&["plugin", "uninstall", "drift"]).succeeds();
    }

    let signature = archive.with_extension("tgz.prov");
    let signed = fs::read(&signature).unwrap();
    forge.package("v1.0.0", "#!/bin/sh\necho tampered\n");
    helm("install", &url, &keyring)
        .exits(1)
        .says("no provenance file");
    fs::write(signature, signed).unwrap();
    helm("install", &url, &keyring)
        .exits(1)
        .says("sha256 sum does not match");
    assert_eq!(plugins(&sandbox), Vec::<PathBuf>::new());
}

#[test]
fn bad_input_is_named_and_nothing_is_signed() {
    let sandbox = without_plugin(Helm::V4_2);
    let archive = Forge::start(&sandbox).release("1.0.0");
    let (folder, key) = (archive.parent().unwrap(), new_key(&sandbox, "right"));
    fs::write(folder.join("helm-drift-9.tgz"), "not an archive").unwrap();
    let before = files(folder);
    for (key, passphrase, cause) in [
        ("", "", "SIGNING_KEY is empty"),
        ("not a key", "", "holds 0 secret keys"),
        (&key, "wrong", "check SIGNING_PASSPHRASE"),
        (&key, "right", "helm-drift-9.tgz is not an archive"),
    ] {
        sign(&sandbox, folder, key, passphrase).exits(1).says(cause);
    }
    sign(&sandbox, &sandbox.home(), &key, "right")
        .exits(1)
        .says("has no archive");
    assert_eq!(files(folder), before);
    assert_eq!(files(&sandbox.temporary()), Vec::<PathBuf>::new());
}

//! The `helm` and `kubectl` shims, and shell completion.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Helm, Output, Run, Sandbox, Terminal};

fn with_shims(sandbox: &Sandbox) -> Sandbox {
    let folder = sandbox.folder().join("my shims");
    sandbox
        .drift(&["hook", "install", "my shims"])
        .succeeds()
        .says(&format!("export PATH='{}':", folder.display()));
    let rest = sandbox.search_path();
    sandbox.with_variable(
        "PATH",
        std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&rest))).unwrap(),
    )
}

fn job(image: &str) -> String {
    // It never ends, so its status holds still while a test reads the plan.
    let pod = json!({"restartPolicy": "Never", "initContainers": [{"name": "wait", "image": "slow"}],
        "containers": [{"name": "c", "image": image}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "import"}, "spec": {"template": {"spec": pod}}})
        .to_string()
}

#[test]
fn shims_are_installed_and_removed_without_touching_other_files() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let theirs = sandbox.write("bin/kubectl", "theirs");
    sandbox
        .drift(&["hook", "install", "bin"])
        .exits(1)
        .says("is not a shim");
    sandbox
        .drift(&["hook", "uninstall", "bin"])
        .succeeds()
        .says("no shims");
    assert_eq!(fs::read_to_string(theirs).unwrap(), "theirs");
    assert_eq!(
        fs::read_dir(sandbox.folder().join("bin")).unwrap().count(),
        1
    );

    let hooked = with_shims(&sandbox);
    hooked
        .drift(&["hook", "install"])
        .succeeds()
        .says(".local/share/helm-drift/shims");
    hooked
        .drift(&["hook", "install", "my shims"])
        .succeeds()
        .says("come first on PATH");
    assert_eq!(
        hooked
            .drift(&["hook", "uninstall"])
            .succeeds()
            .stdout
            .matches("Removed")
            .count(),
        4
    );
    assert_eq!(
        fs::read_dir(sandbox.folder().join("my shims"))
            .unwrap()
            .count(),
        0
    );
}

fn status(sandbox: &Sandbox, folder: &[&str]) -> Output {
    sandbox
        .drift(&[&["hook", "status"], folder].concat())
        .succeeds()
}

#[test]
fn status_says_whether_each_shim_comes_first_and_what_to_do() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        status(&sandbox, &[])
            .says("The helm shim is not installed")
            .says("The kubectl shim is not installed")
            .says("run `helm drift hook install`");
        assert!(!sandbox.home().join(".local").exists());

        sandbox.drift(&["hook", "install"]).succeeds();
        let default = sandbox.home().join(".local/share/helm-drift/shims");
        let export = format!("export PATH={}:", default.display());
        let unused = status(&sandbox, &[]).says("shims is not on PATH");
        assert_eq!(unused.stdout.matches(&export).count(), 1);

        let (rest, real) = (sandbox.search_path(), helm.folder().join("helm"));
        let (default, rest, real) = (default.display(), rest.display(), real.display());
        status(
            &sandbox.with_variable("PATH", format!("{rest}:{default}")),
            &[],
        )
        .says(&format!("is on PATH, but {real} comes first"))
        .says(&export);

        let hooked = with_shims(&sandbox);
        let mark = sandbox.mark();
        let working = status(&hooked, &[])
            .says(&format!("my shims' is first on PATH, and guards {real}."))
            .never_says("\nTo ");
        assert_eq!(working.stdout.matches("is first on PATH").count(), 2);
        assert_eq!(sandbox.requests_since(mark).len(), 0);
        status(&sandbox, &["my shims"]).says("my shims' is not on PATH");
        status(&hooked.with_variable("HELM_DRIFT_HOOK", "off"), &[]).says("unset HELM_DRIFT_HOOK");

        let no_kubectl = format!("{default}:{}", helm.folder().display());
        status(&sandbox.with_variable("PATH", no_kubectl), &[]).says("no kubectl behind it");
    }
}

#[test]
fn status_notices_links_to_a_binary_that_is_gone_or_is_another() {
    let sandbox = with_shims(&Sandbox::new(Helm::V3_19));
    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    let old = sandbox.folder().join("old/helm-drift");
    let links = [
        sandbox.folder().join("my shims/kubectl"),
        sandbox.plugin().with_file_name("helm-diff/bin/helm-diff"),
    ];
    for link in &links {
        fs::remove_file(link).unwrap();
        symlink(&old, link).unwrap();
    }
    status(&sandbox, &[]).says("stand-in links to a binary that is gone");
    status(&sandbox, &["my shims"]).says("my shims' links to a binary that is gone");

    sandbox.write(&old, "#!/bin/sh\n");
    fs::set_permissions(&old, fs::Permissions::from_mode(0o755)).unwrap();
    status(&sandbox, &[])
        .says("It runs another helm-drift")
        .says("my shims'`")
        .says("stand-in runs another helm-drift");
    assert_eq!(
        links.map(|link| link.read_link().unwrap()),
        [old.as_path(); 2]
    );

    sandbox.drift(&["hook", "install", "my shims"]).succeeds();
    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    status(&sandbox, &[]).never_says("\nTo ");
}

#[test]
fn status_says_what_answers_to_helm_diff() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        status(&sandbox, &[]).says("`helm drift hook helm-diff` installs it");
        sandbox.drift(&["hook", "helm-diff"]).succeeds();
        status(&sandbox, &[]).says("`helm diff` runs helm-drift");

        let folder = sandbox.plugin().with_file_name("helm-diff");
        let older = "name: diff\nversion: 3.9.0\ncommand: $HELM_PLUGIN_DIR/bin/helm-diff\n";
        sandbox.write(folder.join("plugin.yaml"), older);
        status(&sandbox, &[])
            .says("installed as version 3.9.0")
            .says("run `helm drift hook helm-diff`");
        fs::remove_file(folder.join("bin/helm-diff")).unwrap();
        status(&sandbox, &[]).says(&format!("runs the plugin in {}", folder.display()));

        let mut without_helm = sandbox.command("helm-drift", &["hook", "status"]);
        without_helm.run().succeeds().says("Only Helm knows");
        sandbox
            .drift(&["hook", "status", "--undo"])
            .exits(1)
            .says("status [FOLDER]");
    }
}

#[test]
fn other_commands_reach_the_next_program_untouched() {
    let sandbox = Sandbox::new(Helm::V3_19);
    for name in ["helm", "kubectl"] {
        let next = sandbox.write(
            format!("next/{name}"),
            "#!/bin/sh\nprintf '[%s]' \"$@\"; /bin/cat; exit 7\n",
        );
        fs::set_permissions(next, fs::Permissions::from_mode(0o755)).unwrap();
    }
    for folder in ["one", "two"] {
        sandbox.drift(&["hook", "install", folder]).succeeds();
    }
    let path = |folders: &[&str]| {
        std::env::join_paths(folders.iter().map(|it| sandbox.folder().join(it))).unwrap()
    };
    let hooked = sandbox.with_variable("PATH", path(&["one", "two", "next"]));
    let mut listing = hooked.command("helm", &["list", "", "a b"]);
    assert_eq!(
        listing
            .arg(OsStr::from_bytes(b"\xff"))
            .run_with_input("in")
            .exits(7)
            .stdout,
        "[list][][a b][\u{fffd}]in"
    );
    hooked.helm(&["upgrade", "a", "b", "--dry-run"]).exits(7);
    hooked
        .kubectl(&["replace", "--force", "--dry-run=client", "-f", "x"])
        .exits(7);
    hooked.kubectl(&["apply", "-f", "--force"]).exits(7);
    hooked
        .with_variable("HELM_DRIFT_HOOK", "off")
        .helm(&["uninstall", "a"])
        .exits(7);
    hooked
        .command("helm", &["uninstall"])
        .arg(OsStr::from_bytes(b"\xff"))
        .run()
        .exits(1)
        .says("not valid UTF-8");
    sandbox
        .with_variable("PATH", path(&["one", "two"]))
        .helm(&["list"])
        .exits(127)
        .says("the only helm on PATH");
}

#[test]
fn plain_helm_is_planned_first() {
    let sandbox = with_shims(&Sandbox::new(Helm::V4_2));
    sandbox
        .helm(&[
            "--namespace",
            &sandbox.namespace,
            "install",
            "shop",
            &sandbox.chart_of(&job("a")),
        ])
        .succeeds();
    let mark = sandbox.mark();
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&job("b"))])
        .exits(3)
        .says("immutable");
    assert_eq!(sandbox.writes_since(mark), [""; 0]);
}

#[test]
fn plain_helm_asks_about_live_edits_and_risks_and_nothing_else() {
    for (helm, force) in [
        (Helm::V3_19, &["--force"][..]),
        (Helm::V4_2, &["--force-replace", "--server-side=false"]),
    ] {
        let sandbox = with_shims(&Sandbox::new(helm));
        let chart = sandbox.chart_of(
            "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: chart}}",
        );
        let on_terminal = |verb| Terminal::start(sandbox.command("helm", &[verb, "shop", &chart]));
        on_terminal("install").finish().succeeds().never_says("y/N");
        let secret = sandbox.id("v1", "Secret", "keys");
        sandbox.api.patch(
            "kubectl-edit",
            &secret,
            json!({"stringData": {"a": "hotfix"}}),
        );

        let mark = sandbox.mark();
        on_terminal("upgrade")
            .expect("undoes 1 live edit")
            .expect("[y/N]")
            .send("\r")
            .finish()
            .exits(4);
        let forced = [&["upgrade", "shop", &chart], force].concat();
        sandbox
            .helm(&forced)
            .exits(4)
            .says("HELM_DRIFT_ALLOW=replace");
        sandbox
            .helm(&[
                "upgrade",
                "shop",
                &sandbox.chart_of("{{ fail \"broken\" }}"),
            ])
            .exits(1)
            .says("could not be planned");
        assert_eq!(sandbox.writes_since(mark), [""; 0]);

        sandbox
            .helm(&["upgrade", "shop", &chart])
            .succeeds()
            .says("reverts kubectl-edit");
        sandbox
            .with_variable("HELM_DRIFT_ALLOW", "replace")
            .helm(&forced)
            .succeeds();
    }
}

#[test]
fn a_blocked_plain_helm_offers_the_way_out_and_only_warns_behind_a_hook() {
    let sandbox = with_shims(&Sandbox::new(Helm::V3_19));
    sandbox.install(&["shop", &sandbox.chart_of(&job("a"))]);
    let changed = sandbox.chart_of(&job("b"));
    let upgrade = || Terminal::start(sandbox.command("helm", &["upgrade", "shop", &changed]));
    let mark = sandbox.mark();
    upgrade()
        .expect("Plan again, recreating")
        .send("n\r")
        .expect("all the same?")
        .send("n\r")
        .finish()
        .exits(3);
    assert_eq!(sandbox.writes_since(mark), [""; 0]);
    upgrade()
        .expect("Plan again, recreating")
        .send("y\r")
        .expect("Type shop")
        .send("shop\r")
        .finish()
        .succeeds();
    let live = sandbox.api.get(&sandbox.id("batch/v1", "Job", "import"));
    assert_eq!(
        live["spec"]["template"]["spec"]["containers"][0]["image"],
        "b"
    );

    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}";
    let hooked = sandbox.chart_of(&format!("{hook}\n---\n{}", job("c")));
    sandbox
        .helm(&["upgrade", "shop", &hooked])
        .exits(1)
        .says("unless a hook clears this")
        .says("UPGRADE FAILED");
}

#[test]
fn kubectl_replace_force_says_what_is_lost_and_needs_consent() {
    let sandbox = with_shims(&Sandbox::new(Helm::V3_19));
    let manifest = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: hunter2}}\n---\n\
        {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";
    let replace = |sandbox: &Sandbox, input: &str| {
        sandbox
            .command("kubectl", &["replace", "--force", "-f", "-"])
            .run_with_input(input)
            .never_says("hunter2")
    };
    let secret = sandbox.id("v1", "Secret", "keys");
    replace(&sandbox, manifest).succeeds();
    let before = sandbox.api.patch(
        "kubectl-annotate",
        &secret,
        json!({"metadata": {"annotations": {"oncall": "ann"}}}),
    );

    let mark = sandbox.mark();
    replace(&sandbox, manifest)
        .exits(4)
        .says("oncall")
        .says("HELM_DRIFT_ALLOW=recreate");
    let allowed = sandbox.with_variable("HELM_DRIFT_ALLOW", "recreate");
    replace(&allowed, &manifest.replace("password:", "pass/word:"))
        .exits(3)
        .says("Secret/keys");
    replace(&allowed, "{kind: [").exits(1);
    let file = sandbox.write("all.yaml", manifest);
    let mut terminal =
        Terminal::start(sandbox.command("kubectl", &["replace", "--force", "-f", &file]));
    terminal.expect("to go ahead").send("y\r").finish().exits(4);
    assert_eq!(sandbox.writes_since(mark), [""; 0]);

    let mut piped = allowed.command(
        "bash",
        &["-c", "kubectl replace --force -f <(cat all.yaml)"],
    );
    piped.run().succeeds().says("secret/keys replaced");
    assert_ne!(
        sandbox.api.get(&secret)["metadata"]["uid"],
        before["metadata"]["uid"]
    );
    assert_eq!(fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
}

#[test]
fn kubectl_apply_force_asks_only_when_it_would_delete() {
    let sandbox = with_shims(&Sandbox::new(Helm::V3_19));
    let all = |image: &str, size: &str| {
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
            "spec": {"storageClassName": "slow", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}});
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": image}});
        format!("{}{claim}{settings}", job(image))
    };
    let apply = |sandbox: &Sandbox, input: &str| {
        sandbox
            .command("kubectl", &["apply", "--force", "-f-"])
            .run_with_input(input)
    };
    let uid =
        || sandbox.api.get(&sandbox.id("batch/v1", "Job", "import"))["metadata"]["uid"].clone();
    // kubectl applies what it can, and reports the kind that it does not know.
    let unserved =
        r#"{"apiVersion": "nowhere.test/v1", "kind": "Thing", "metadata": {"name": "t"}}"#;
    apply(&sandbox, &(all("a", "2Gi") + unserved))
        .exits(1)
        .says("job.batch/import created");
    let first = uid();
    apply(&sandbox, &all("a", "2Gi"))
        .succeeds()
        .says("unchanged");

    let allowed = sandbox.with_variable("HELM_DRIFT_ALLOW", "recreate");
    let mark = sandbox.mark();
    apply(&sandbox, &all("b", "2Gi"))
        .exits(4)
        .says("Job/import")
        .never_says("delete-data");
    apply(&allowed, &all("a", "1Gi"))
        .exits(4)
        .says("delete-data");
    apply(&allowed, &all("", "2Gi"))
        .exits(3)
        .says("HELM_DRIFT_IGNORE_BLOCKERS");
    assert_eq!(sandbox.writes_since(mark), [""; 0]);
    apply(&allowed, &all("b", "2Gi")).succeeds();
    let second = uid();
    assert_ne!(second, first);

    let file = sandbox.write("all.json", &all("c", "2Gi"));
    let mut terminal =
        Terminal::start(sandbox.command("kubectl", &["apply", "--force", "-f", &file]));
    terminal
        .expect("to go ahead")
        .send("kubectl apply --force\r")
        .finish()
        .succeeds();
    assert_ne!(uid(), second);
    let overruled = allowed.with_variable("HELM_DRIFT_IGNORE_BLOCKERS", "1");
    apply(&overruled, &job(""))
        .exits(1)
        .says("could not create it again");
    assert_eq!(
        sandbox.api.find(&sandbox.id("batch/v1", "Job", "import")),
        None
    );
}

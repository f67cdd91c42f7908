//! The commands of the README and the quick start, run as they are written, and the manual's links.

use std::fs;
use std::os::unix::fs::symlink;

use regex::Regex;

use crate::guard::kit::on_both;
use crate::support::{Output, Run, Sandbox, Terminal, repository};

on_both!(
    the_quick_start_prints_what_it_shows,
    the_readmes_commands_work
);

/// The lines of a page's blocks in this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    let blocks = blocks.filter_map(|it| it.strip_prefix(&format!("{language}\n")));
    blocks.flat_map(str::lines).map(String::from).collect()
}

/// Answers the guard's question, if the command is one that asks.
fn run(sandbox: &Sandbox, line: &str) -> Output {
    let mut command = sandbox.command("sh", &["-c", line]);
    if !line.contains("drift upgrade") && !line.contains("drift uninstall") {
        return command.run();
    }
    Terminal::start(command)
        .expect("[y/N]")
        .send("y\r")
        .finish()
}

/// Without what differs from one run, cluster or Helm to the next, and without the line breaks.
fn comparable(text: &str) -> String {
    let varying =
        Regex::new(r"\(context \S+\)|\b[0-9a-f]{16}\b|\w+-side apply|just now|\d+ minutes? ago")
            .unwrap();
    varying
        .replace_all(text, "*")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn the_quick_start_prints_what_it_shows(sandbox: &Sandbox) {
    symlink(
        repository().join("examples"),
        sandbox.folder().join("examples"),
    )
    .unwrap();
    let (namespace, mut printed, mut commands) =
        (format!("{}-tour", sandbox.namespace), String::new(), 0);
    for line in blocks("docs/quick-start.md", "console") {
        let line = line.replace("tour", &namespace);
        match line.strip_prefix("$ ") {
            Some(command) => {
                let output = run(sandbox, command);
                assert!(
                    output.code == Some(0) || output.text().contains("would fail"),
                    "{output}"
                );
                (printed, commands) = (comparable(&output.text()), commands + 1);
            }
            None if line == "…" => {}
            None => assert!(
                printed.contains(&comparable(&line)),
                "{line:?} is not in\n{printed}"
            ),
        }
    }
    assert!(commands > 5);
}

fn the_readmes_commands_work(sandbox: &Sandbox) {
    symlink(
        repository().join("examples/shop"),
        sandbox.folder().join("chart"),
    )
    .unwrap();
    sandbox.write("prod.yaml", "web: {replicas: 2}");
    sandbox.helm(&["install", "shop", "./chart"]).succeeds();
    let mut commands = blocks("README.md", "sh");
    // The tests of the install and the scripts themselves cover the others.
    commands.retain(|it| it.starts_with("helm drift") || it.starts_with("kubectl"));
    assert!(commands.len() >= 3);
    for command in commands {
        run(sandbox, &command).succeeds();
    }
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let titles = prose.filter_map(|it| Some(it.strip_prefix('#')?.trim_start_matches('#').trim()));
    let kept = |it: &char| it.is_alphanumeric() || *it == '-';
    titles
        .map(|it| {
            it.to_lowercase()
                .replace(' ', "-")
                .chars()
                .filter(kept)
                .collect()
        })
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_links_every_page() {
    let pages_in = |folder: &str| {
        let files = fs::read_dir(repository().join(folder)).unwrap();
        let paths = files.map(|it| it.unwrap().path());
        paths.filter(|it| it.extension().is_some_and(|it| it == "md"))
    };
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    for page in pages_in("").chain(pages_in("docs")) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let (whole, [file, anchor]) = found.extract();
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let text = fs::read_to_string(target);
            let leads = |text: String| anchor.is_empty() || anchors(&text).contains(&anchor.into());
            assert!(text.is_ok_and(leads), "{} has {whole}", page.display());
        }
    }
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for page in pages_in("docs") {
        let name = page.file_name().unwrap().display();
        assert!(readme.contains(&format!("(docs/{name})")), "{name}");
    }
}

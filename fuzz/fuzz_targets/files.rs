//! Any file is read or refused, as each kind of file that a user can name.
#![no_main]

use std::path::Path;

use helm_drift::parsers::{
    Access, Chance, Config, IgnoreRules, Spool, backup, contexts, mapfile, saved,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(config) = Config::parse(&text, Path::new("config.yaml")) {
        config.settings("prod", "shop", "eu-1");
    }
    let _ = mapfile::parse(&text, "map.yaml");
    // Damage is nearly always caught by the checksum, so the parts behind it get a turn too.
    let plans = serde_json::from_str::<Vec<saved::SavedPlan>>(&text)
        .ok()
        .filter(|it| !it.is_empty());
    if let Some(plans) = plans.or(saved::from_json(&text).ok()) {
        assert_eq!(
            saved::from_json(&saved::to_json(&plans).to_string()),
            Ok(plans)
        );
    }
    IgnoreRules::parse(&text).ignores("templates/a.yaml", false);
    for path in ["templates/a.yaml", "values.yaml"] {
        Chance::default().add(path, bytes);
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = backup::open(file.path(), &Spool::default());
    let _ = contexts(&Access {
        kubeconfig: Some(file.path().to_owned()),
        ..Access::default()
    });
});

//! Any text is read or refused. What is read can be emitted, or rewritten into the next document,
//! and reads back so.
#![no_main]

use helm_drift::parsers::manifest;
use helm_drift::parsers::yaml::{Allowance, edit, emit, parse, rewrite};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = manifest::objects(text);
    let mut previous = None;
    for document in manifest::documents(text) {
        let Ok(value) = document.parse(&mut Allowance::default()) else {
            continue;
        };
        let emitted = emit(&value);
        assert_eq!(
            parse(&emitted).as_ref(),
            Ok(&value),
            "emitted as {emitted:?}"
        );
        assert_eq!(
            manifest::documents(&emitted).len(),
            1,
            "emitted as {emitted:?}"
        );
        // Only objects are ever rewritten.
        if !value.is_object() {
            continue;
        }
        if let Some((old_text, old)) = previous.replace((document.text, value.clone())) {
            if let Some(edited) = edit(old_text, &value) {
                assert_eq!(
                    parse(&edited).as_ref(),
                    Ok(&value),
                    "{old_text:?} edited to {edited:?}"
                );
            }
            let rewritten = rewrite(old_text, &old, &value);
            let read: Vec<_> = manifest::documents(&rewritten)
                .iter()
                .map(|it| it.parse(&mut Allowance::default()))
                .collect();
            assert_eq!(read, [Ok(value)], "{old_text:?} rewritten as {rewritten:?}");
        }
    }
});

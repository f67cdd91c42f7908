//! Helm's reader accepts a few things that the YAML specification, and so our parser, does not.
//! They are respelled.

use std::ops::Range;

use granit_parser::{ErrorKind, Options, Parser, ScanError, StrInput};

/// Each respelling starts the parser over, so this bounds the time that one document can take.
const MAX_SCANNED_BYTES: usize = 32 << 20;

/// `text` with the same meaning and the same lines, in proper YAML. `None` when there is nothing to
/// respell.
pub fn mended(text: &str) -> Option<String> {
    let mut mended: Option<String> = None;
    for _ in 0..=MAX_SCANNED_BYTES / text.len().max(1) {
        let current = mended.as_deref().unwrap_or(text);
        let error = parser(current).find_map(Result::err);
        let Some((range, replacement)) = error.and_then(|error| respelling(current, &error)) else {
            break;
        };
        mended
            .get_or_insert_with(|| text.to_owned())
            .replace_range(range, &replacement);
    }
    mended
}

fn respelling(text: &str, error: &ScanError) -> Option<(Range<usize>, String)> {
    let at = error.marker().byte_offset()?;
    let (before, rest) = text.split_at_checked(at)?;
    let line_start = before.rfind('\n').map_or(0, |index| index + 1);
    match error.kind() {
        // "value"# comment
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => Some((at..at, " ".to_owned())),
        // [cat, -]
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if rest.starts_with('-') => {
            Some((at..at + 1, "'-'".into()))
        }
        // "it\'s"
        ErrorKind::UnknownQuotedScalarEscape => {
            let backslash = at + escaped_apostrophe(rest)?;
            Some((backslash..backslash + 1, String::new()))
        }
        // JSON indented with tabs.
        ErrorKind::TabInBlockIndentation => {
            let content = text[line_start..].trim_start_matches([' ', '\t']);
            let margin = line_start..text.len() - content.len();
            let is_in_brackets = text[..line_start].trim_end().ends_with(['{', '[', ','])
                || content.starts_with(['}', ']']);
            (is_in_brackets && text[margin.clone()].contains('\t'))
                .then(|| (margin.clone(), " ".repeat(margin.len())))
        }
        _ => None,
    }
}

/// Where the first `\'` is in the double-quoted scalar that `text` starts with.
fn escaped_apostrophe(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (_, b'"') => return None,
            (index, b'\\') if bytes.next()?.1 == b'\'' => return Some(index),
            _ => {}
        }
    }
}

pub fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    options.bom_inside_document_as_content = true;
    Parser::new_from_str_with_options(text, options)
}

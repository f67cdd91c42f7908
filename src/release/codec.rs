//! The layers between a storage object and a record's JSON: base64 of gzip, and base64 again in a
//! Secret.
//!
//! See `encodeRelease` and `decodeRelease` in Helm's `pkg/storage/driver/util.go`.

use std::cell::RefCell;
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compress, Compression, FlushCompress, Status};
use serde_json::Value;

use super::history::SQL_ROW;
use crate::k8s::object::text_at;
use crate::util::error::{Error, Result};

/// The largest published charts unpack to under 10 MiB.
const MAX_UNPACKED_MIB: usize = 64;
/// What Kubernetes lets a Secret or ConfigMap hold.
const MAX_STORED_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];

pub fn unpack(object: &Value) -> Result<String> {
    let stored =
        text_at(object, "/data/release").ok_or_else(|| Error::input("it has no `release` key"))?;
    let mut bytes = from_base64(stored.as_bytes())?;
    if is_secret(object) {
        bytes = from_base64(&bytes)?;
    }
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = gunzip(&bytes)?;
    }
    String::from_utf8(bytes).map_err(|_| Error::input("its content is not text"))
}

/// A copy of the storage object that holds `json` instead.
pub fn pack(json: &str, object: &Value) -> Result<Value> {
    let stored = STANDARD.encode(gzip(json.as_bytes())?);
    if stored.len() > MAX_STORED_BYTES && object["kind"] != SQL_ROW {
        let size = stored.len();
        return Err(Error::input(format!(
            "the record would take {size} bytes, over the limit of {MAX_STORED_BYTES}"
        )));
    }
    let mut object = object.clone();
    object["data"]["release"] = if is_secret(&object) {
        STANDARD.encode(stored)
    } else {
        stored
    }
    .into();
    Ok(object)
}

/// How many bytes `json` takes in storage, if that is more than Kubernetes allows.
pub fn oversize(json: &str) -> Result<Option<usize>> {
    // Nearly every record passes one of the cheap tests.
    if json.len() < MAX_STORED_BYTES / 2 || quickly_packed_size(json)? <= MAX_STORED_BYTES {
        return Ok(None);
    }
    Ok(Some(STANDARD.encode(gzip(json.as_bytes())?).len()).filter(|size| *size > MAX_STORED_BYTES))
}

fn quickly_packed_size(json: &str) -> Result<usize> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(json.as_bytes())?;
    Ok(STANDARD.encode(gzip.finish()?).len())
}

/// The items of a list carry no kind, but only a Secret has a type.
fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" || object["type"].is_string()
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    // Go skips line breaks, which `base64` and `echo` leave in a record that was edited by hand.
    let unwrapped = || {
        text.iter()
            .copied()
            .filter(|byte| !matches!(byte, b'\r' | b'\n'))
            .collect::<Vec<_>>()
    };
    STANDARD
        .decode(text)
        .or_else(|_| STANDARD.decode(unwrapped()))
        .map_err(|_| Error::input("it is not valid base64"))
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    // glibc can't reuse a compressor's large aligned block, so a new one for each record would cost
    // 140 kB for good.
    thread_local!(static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new_gzip(Compression::best(), 15)));
    // More than deflate can ever need.
    let mut packed = Vec::with_capacity(bytes.len() + bytes.len() / 4 + 64);
    let status = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        compressor.compress_vec(bytes, &mut packed, FlushCompress::Finish)
    });
    match status {
        Ok(Status::StreamEnd) => Ok(packed),
        _ => Err(Error::input("the record cannot be compressed")),
    }
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let limit = MAX_UNPACKED_MIB << 20;
    let mut unpacked = Vec::with_capacity(packed.len() * 4);
    MultiGzDecoder::new(packed)
        .take(limit as u64 + 1)
        .read_to_end(&mut unpacked)
        .map_err(|error| Error::input(format!("its gzip data is broken ({error})")))?;
    if unpacked.len() > limit {
        return Err(Error::input(format!(
            "it unpacks to more than the limit of {MAX_UNPACKED_MIB} MiB"
        )));
    }
    Ok(unpacked)
}

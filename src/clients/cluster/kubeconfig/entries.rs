//! Decodes a context, a cluster or a user as Go decodes client-go's
//! `tools/clientcmd/api/v1/types.go`: a setting that is null or empty is absent. An error names the
//! setting and never its value, which serde's would quote.

use std::collections::HashMap;

use base64::alphabet;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{
    AuthInfo, AuthProviderConfig, Cluster, ExecConfig, ExecInteractiveMode, NamedExtension,
};
use serde_json::Value;

use crate::util::error::{Error, Result};

/// Go's `base64.StdEncoding` does not mind stray bits in the last character.
const GO_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

#[derive(Default)]
pub struct Context {
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub namespace: Option<String>,
}

pub fn context(fields: Fields) -> Result<Context> {
    Ok(Context {
        cluster: fields.text("cluster")?,
        user: fields.text("user")?,
        namespace: fields.text("namespace")?,
    })
}

pub fn cluster(fields: Fields) -> Result<Cluster> {
    let extensions = fields.each("extensions", |extension| {
        let name = extension.text("name")?.unwrap_or_default();
        Ok(NamedExtension {
            name,
            extension: extension.get("extension").clone(),
        })
    })?;
    Ok(Cluster {
        server: fields.text("server")?,
        insecure_skip_tls_verify: fields.switch("insecure-skip-tls-verify")?,
        certificate_authority: fields.text("certificate-authority")?,
        certificate_authority_data: fields.base64("certificate-authority-data")?,
        proxy_url: fields.text("proxy-url")?,
        disable_compression: fields.switch("disable-compression")?,
        tls_server_name: fields.text("tls-server-name")?,
        extensions: Some(extensions),
        ..Cluster::default()
    })
}

pub fn user(fields: Fields) -> Result<AuthInfo> {
    let extra = fields
        .map("as-user-extra")?
        .map(|extra| extra.by_key(|key| extra.texts(key)))
        .transpose()?;
    Ok(AuthInfo {
        username: fields.text("username")?,
        password: fields.text("password")?.map(Into::into),
        token: fields.text("token")?.map(Into::into),
        token_file: fields.text("tokenFile")?,
        client_certificate: fields.text("client-certificate")?,
        client_certificate_data: fields.base64("client-certificate-data")?,
        client_key: fields.text("client-key")?,
        client_key_data: fields.base64("client-key-data")?.map(Into::into),
        impersonate: fields.text("as")?,
        impersonate_uid: fields.text("as-uid")?,
        impersonate_groups: Some(fields.texts("as-groups")?).filter(|groups| !groups.is_empty()),
        impersonate_user_extra: extra,
        auth_provider: fields
            .map("auth-provider")?
            .map(auth_provider)
            .transpose()?,
        exec: fields.map("exec")?.map(exec_plugin).transpose()?,
        ..AuthInfo::default()
    })
}

fn auth_provider(fields: Fields) -> Result<AuthProviderConfig> {
    let config = fields
        .map("config")?
        .map(|config| config.by_key(|key| Ok(config.text(key)?.unwrap_or_default())));
    let mut config = config.transpose()?.unwrap_or_default();
    config.retain(|_, value| !value.is_empty());
    Ok(AuthProviderConfig {
        name: fields.text("name")?.unwrap_or_default(),
        config,
        ..AuthProviderConfig::default()
    })
}

fn exec_plugin(fields: Fields) -> Result<ExecConfig> {
    let interactive_mode = match fields.text("interactiveMode")?.as_deref() {
        None | Some("IfAvailable") => ExecInteractiveMode::IfAvailable,
        Some("Never") => ExecInteractiveMode::Never,
        Some("Always") => ExecInteractiveMode::Always,
        Some(_) => return Err(must_be("interactiveMode", "Never, IfAvailable or Always")),
    };
    let variables = fields.each("env", |variable| {
        let pair = ["name", "value"]
            .map(|key| Ok((key.to_owned(), variable.text(key)?.unwrap_or_default())));
        pair.into_iter().collect()
    })?;
    Ok(ExecConfig {
        api_version: fields.text("apiVersion")?,
        command: fields.text("command")?,
        args: Some(fields.texts("args")?),
        env: Some(variables),
        install_hint: fields.text("installHint")?,
        interactive_mode: Some(interactive_mode),
        provide_cluster_info: fields.switch("provideClusterInfo")?.unwrap_or(false),
        ..ExecConfig::default()
    })
}

/// A map of settings, or null.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    pub fn of(what: &str, value: &'a Value) -> Result<Self> {
        if value.is_object() || value.is_null() {
            Ok(Self(value))
        } else {
            Err(must_be(what, "a map"))
        }
    }

    pub fn get(self, key: &str) -> &'a Value {
        &self.0[key]
    }

    pub fn text(self, key: &str) -> Result<Option<String>> {
        text(key, self.get(key))
    }

    fn switch(self, key: &str) -> Result<Option<bool>> {
        match self.get(key) {
            Value::Null => Ok(None),
            value => value
                .as_bool()
                .map(Some)
                .ok_or_else(|| must_be(key, "true or false, without quotes")),
        }
    }

    /// In its one strict spelling, however it was written.
    fn base64(self, key: &str) -> Result<Option<String>> {
        let bytes = match self.get(key) {
            // Go takes a list of numbers for bytes as well.
            list @ Value::Array(_) => serde_json::from_value(list.clone()).ok(),
            _ => decode_base64(&self.text(key)?.unwrap_or_default()),
        };
        let bytes = bytes.ok_or_else(|| must_be(key, "base64"))?;
        Ok((!bytes.is_empty()).then(|| BASE64_STANDARD.encode(bytes)))
    }

    fn map(self, key: &str) -> Result<Option<Self>> {
        Some(self.get(key))
            .filter(|value| !value.is_null())
            .map(|value| Self::of(key, value))
            .transpose()
    }

    fn texts(self, key: &str) -> Result<Vec<String>> {
        let items = list(key, self.get(key))?.iter();
        items
            .map(|item| Ok(text(&format!("each of {key}"), item)?.unwrap_or_default()))
            .collect()
    }

    fn each<Item>(self, key: &str, decode: impl Fn(Self) -> Result<Item>) -> Result<Vec<Item>> {
        let items = list(key, self.get(key))?.iter();
        items
            .map(|item| {
                Self::of("an entry", item)
                    .and_then(&decode)
                    .map_err(|error| error.context(key))
            })
            .collect()
    }

    fn by_key<Item>(self, decode: impl Fn(&str) -> Result<Item>) -> Result<HashMap<String, Item>> {
        self.0
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| Ok((key.clone(), decode(key)?)))
            .collect()
    }
}

pub fn text(what: &str, value: &Value) -> Result<Option<String>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok((!text.is_empty()).then(|| text.clone())),
        _ => Err(must_be(what, "a string; put it in quotes")),
    }
}

pub fn list<'a>(what: &str, value: &'a Value) -> Result<&'a [Value]> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(must_be(what, "a list")),
    }
}

/// Line breaks are skipped, as in Go.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    GO_BASE64.decode(text.replace(['\r', '\n'], "")).ok()
}

fn must_be(what: &str, expected: &str) -> Error {
    Error::input(format!("{what} must be {expected}"))
}

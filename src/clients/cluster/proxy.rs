//! Which proxy a Go program would use for a server.
//!
//! See `useProxy` in `golang.org/x/net/http/httpproxy/proxy.go`.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use crate::util::error::{Error, Result};

/// The kubeconfig's `proxy-url` always applies. The variables never apply to this machine, or to
/// `NO_PROXY`.
pub fn choose(
    server: &Uri,
    stated: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(stated) = stated {
        return parse(stated, "the kubeconfig's proxy-url").map(Some);
    }
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let (name, default_port) = if server.scheme_str() == Some("https") {
        ("HTTPS_PROXY", 443)
    } else {
        ("HTTP_PROXY", 80)
    };
    let host = server
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_local = host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback());
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local
        || exemptions
            .split(',')
            .any(|entry| exempts(entry.trim(), &host, port))
    {
        return Ok(None);
    }
    either_case(name)
        .map(|proxy| parse(&proxy, name))
        .transpose()
}

fn parse(proxy: &str, source: &str) -> Result<Uri> {
    let address = if proxy.contains("://") {
        proxy.parse()
    } else {
        format!("http://{proxy}").parse::<Uri>()
    };
    // The value is not quoted: it may hold a password.
    address
        .ok()
        .filter(|uri| {
            matches!(
                uri.scheme_str(),
                Some("http" | "https" | "socks5" | "socks5h")
            )
        })
        .ok_or_else(|| {
            Error::input(format!("{source} is not the address of a proxy"))
                .hint("Write it like http://host:3128, https://host or socks5://host:1080.")
        })
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, only_port)) if entry.parse::<IpAddr>().is_err() => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if address.is_some() {
        return name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, stated: Option<&str>, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("secure.test:3128".to_owned()),
            "HTTP_PROXY" => Some("socks5://plain.test:1080".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        choose(&server.parse().unwrap(), stated, variable)
            .unwrap()
            .map(|proxy| proxy.to_string())
    }

    #[test]
    fn the_scheme_picks_the_variable_and_the_kubeconfig_beats_both() {
        assert_eq!(
            proxy("https://api.test", None, "").unwrap(),
            "http://secure.test:3128/"
        );
        assert_eq!(
            proxy("http://api.test", None, "").unwrap(),
            "socks5://plain.test:1080/"
        );
        assert_eq!(
            proxy("https://127.0.0.1", Some("http://own.test"), "*").unwrap(),
            "http://own.test/"
        );
    }

    #[test]
    fn exemptions_follow_go() {
        for (server, no_proxy, direct) in [
            ("localhost", "", true),
            ("127.3.0.1", "", true),
            ("[::1]:6443", "", true),
            ("api.corp.test", "a b/c, ,CORP.test,", true),
            ("corp.test", "corp.test", true),
            ("corp.test", ".corp.test,*.corp.test", false),
            ("api.corp.test", "*.corp.test", true),
            ("mycorp.test", "corp.test,", false),
            ("corp.test", "corp.test:443", true),
            ("corp.test:6443", "corp.test:443", false),
            ("192.0.2.9", "192.0.2.0/24", true),
            ("192.0.2.9", "2.9,192.0.2.0/29", false),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            assert_eq!(
                proxy(&format!("https://{server}"), None, no_proxy).is_none(),
                direct,
                "{server} {no_proxy}"
            );
        }
    }
}

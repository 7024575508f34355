//! Keyword options as the command's flags, so that both have one set of names, checks and messages.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value};

/// The flags for a JSON object such as `{"data_dir": "d", "only": ["a", "b"], "set": {"epochs": 2}}`.
pub fn flags(options: &str) -> Result<Vec<String>> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut flags = Vec::new();
    for (name, value) in serde_json::from_str::<Map<String, Value>>(options)? {
        let flag = format!("--{}", name.replace('_', "-"));
        match value {
            Value::Null | Value::Bool(false) => {}
            Value::Bool(true) => flags.push(flag),
            Value::Array(items) => flags.extend(items.iter().map(|item| format!("{flag}={}", plain(item)))),
            Value::Object(settings) if name == "set" => {
                for (key, value) in settings {
                    let value = toml::Value::try_from(value)
                        .with_context(|| format!("the value of `{key}` in `set` has no form in TOML"))?;
                    flags.push(format!("{flag}={key}={value}"));
                }
            }
            Value::Object(pairs) => {
                flags.extend(pairs.iter().map(|(key, value)| format!("{flag}={key}={}", plain(value))));
            }
            value => flags.push(format!("{flag}={}", plain(&value))),
        }
    }
    Ok(flags)
}

pub(super) fn parse<T: clap::Args>(arguments: &[OsString]) -> Result<T> {
    let command = T::augment_args(clap::Command::new("medspan")).no_binary_name(true).disable_help_flag(true);
    let parsed = command.try_get_matches_from(arguments).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        let before_usage = message.split("\nUsage:").next().unwrap_or_default();
        anyhow!("{}", before_usage.trim_start_matches("error: ").trim_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_flags() {
        let options = r#"{"data_dir": "-d", "store": null, "one_based": true, "no_wait": false, "only": ["a", "b"],
            "labels": {"Chemical": "DRUG"}, "set": {"epochs": [1, 2], "model": "7", "table": {"rate": 0.5}}}"#;
        let expected = [
            "--data-dir=-d",
            "--one-based",
            "--only=a",
            "--only=b",
            "--labels=Chemical=DRUG",
            "--set=epochs=[1, 2]",
            "--set=model=\"7\"",
            "--set=table={ rate = 0.5 }",
        ];
        assert_eq!(flags(options).unwrap(), expected);
        assert!(flags(r#"{"set": {"epochs": null}}"#).unwrap_err().to_string().contains("`epochs`"));
    }
}

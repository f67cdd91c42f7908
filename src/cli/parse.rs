//! Reads a command line that mixes our flags with Helm's. The splitter finds ours, and clap reads
//! them.

use clap::builder::ValueRange;
use clap::{Arg, ArgAction, Command, Parser};

use crate::clients::helm::{Args, OwnFlag, Verb, find_subcommand, parse_bool};
use crate::os::log;
use crate::util::error::{Error, Result};
use clap::error::ErrorKind;

/// The ids of Helm's flags that we read too. Helm still gets them.
const ALSO_HELMS: [&str; 6] = ["help", "debug", "dry_run", "output", "color", "labels"];

pub enum Parsed<Cli> {
    /// With Helm's share of the command line.
    Run(Cli, Args),
    /// The help or the version.
    Print(String),
}

/// A front end's commands and flags, as the user reaches them under `invoked_as`.
pub fn definition<Cli: Parser>(invoked_as: &str) -> Command {
    let mut command = unbuilt::<Cli>(invoked_as);
    command.build();
    command
}

fn unbuilt<Cli: Parser>(invoked_as: &str) -> Command {
    Cli::command()
        .bin_name(invoked_as)
        .no_binary_name(true)
        .args_override_self(true)
        .disable_help_subcommand(true)
}

/// Takes the subcommand out of `words`. Any switch of ours may stand before it.
pub fn take_subcommand(root: &Command, words: &mut Vec<String>) -> Option<String> {
    let flags: Vec<_> = root
        .get_subcommands()
        .flat_map(Command::get_arguments)
        .filter_map(for_splitter)
        .collect();
    find_subcommand(words, &flags).map(|index| words.remove(index))
}

/// Reads the `words` after a subcommand. Those that are not ours are split as Helm splits them for
/// `verb`.
pub fn with_helm_flags<Cli: Parser>(
    root: &Command,
    command: &Command,
    verb: Verb,
    words: Vec<String>,
) -> Result<Parsed<Cli>> {
    let args = Args::parse(verb, words, &own_flags(command))?;
    if args.is_set("help") {
        return Ok(Parsed::Print(help(command)));
    }
    let ours = args.one_word_each(|name| name != "help" && find_flag(command, name).is_some());
    let words = [
        &[command.get_name().to_owned()],
        &ours[..],
        &["--".to_owned()],
        args.positionals(),
    ]
    .concat();
    match from_words(invoked_as(root), words) {
        Ok(cli) => Ok(Parsed::Run(cli, args)),
        Err(error) => {
            // An unknown flag explains a missing or a spare operand better than clap could.
            if matches!(
                error.kind(),
                ErrorKind::MissingRequiredArgument | ErrorKind::UnknownArgument
            ) {
                args.refuse_unknown_flags(invoked_as(command))?;
            }
            Err(usage_error(&error, command))
        }
    }
}

/// Reads `words`, none of which is for Helm. `command` is the one whose help explains them.
pub fn plain<Cli: Parser>(
    front_end: &str,
    command: &Command,
    words: Vec<String>,
) -> Result<Parsed<Cli>> {
    match from_words(front_end, words) {
        Ok(cli) => Ok(Parsed::Run(
            cli,
            Args::parse(Verb::Upgrade, Vec::new(), &[])?,
        )),
        Err(error) if error.kind() == ErrorKind::DisplayHelp => Ok(Parsed::Print(help(command))),
        Err(error) if error.kind() == ErrorKind::DisplayVersion => {
            Ok(Parsed::Print(error.to_string()))
        }
        Err(error) => Err(usage_error(&error, command)),
    }
}

fn from_words<Cli: Parser>(front_end: &str, words: Vec<String>) -> Result<Cli, clap::Error> {
    let lenient = |command: Command| command.mut_args(with_go_boolean);
    let matches = lenient(unbuilt::<Cli>(front_end))
        .mut_subcommands(lenient)
        .try_get_matches_from(words)?;
    let innermost = matches
        .subcommand()
        .map_or(&matches, |(_, matches)| matches);
    log::start(
        innermost
            .try_get_one("debug")
            .is_ok_and(|flag| flag == Some(&true)),
    );
    Cli::from_arg_matches(&matches)
}

/// clap's complaint without its usage line, which would show the flags as clap got them and not as
/// they were typed.
fn usage_error(error: &clap::Error, command: &Command) -> Error {
    let text = error.to_string();
    let complaint = text
        .split("\nUsage:")
        .next()
        .and_then(|text| text.split("\nFor more").next());
    Error::usage(
        complaint
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .trim_end()
            .replace("\n\n", "\n"),
    )
    .hint(format!("`{} --help` shows the usage", invoked_as(command)))
}

/// How the user types the command, such as `helm drift diff`.
pub fn invoked_as(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

/// The whole description, and one line for each flag.
pub fn help(command: &Command) -> String {
    let about = command
        .get_long_about()
        .or(command.get_about())
        .cloned()
        .unwrap_or_default();
    let plain_help = |flag: Arg| {
        if flag.get_id() == "help" {
            flag.help("Print help")
        } else {
            flag
        }
    };
    command
        .clone()
        .about(about)
        .mut_args(plain_help)
        .render_help()
        .to_string()
}

/// The flags that Helm never gets.
pub fn own_flags(command: &Command) -> Vec<OwnFlag> {
    let ours = command
        .get_arguments()
        .filter(|flag| !ALSO_HELMS.contains(&flag.get_id().as_str()));
    ours.filter_map(for_splitter).collect()
}

fn for_splitter(flag: &Arg) -> Option<OwnFlag> {
    let takes_value = flag
        .get_num_args()
        .is_some_and(|range| range.min_values() > 0);
    Some(OwnFlag {
        long: flag.get_long()?.to_owned().into(),
        short: flag.get_short(),
        takes_value,
    })
}

pub fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let is_named = |flag: &&Arg| {
        flag.get_long()
            .into_iter()
            .chain(flag.get_all_aliases().into_iter().flatten())
            .any(|it| it == name)
    };
    command.get_arguments().find(is_named)
}

/// Lets a switch take a value after `=`, as each of Helm's does. The help does not show that.
fn with_go_boolean(flag: Arg) -> Arg {
    let flag = match flag.get_action() {
        ArgAction::SetTrue => flag.default_value("false"),
        // An `Option<bool>`, which leaves the default to the config.
        _ if flag.get_num_args() == Some(ValueRange::EMPTY) => flag,
        _ => return flag,
    };
    let boolean = |text: &str| parse_bool(text).ok_or("expected true or false");
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_parser(boolean)
}

/// Takes flags out of a command's help. It still accepts them, so that one command line serves
/// several commands.
pub fn hiding(names: &'static [&'static str]) -> impl Fn(Arg) -> Arg {
    move |flag| {
        if flag.get_long().is_some_and(|name| names.contains(&name)) {
            flag.hide(true)
        } else {
            flag
        }
    }
}

/// A switch that is accepted and changes nothing.
pub fn needless(name: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .hide(true)
}

/// Operands that clap only counts and describes, since they go to Helm as they are.
pub fn operands<const N: usize>(operands: [Arg; N]) -> [Arg; N] {
    operands.map(|operand| operand.help_heading(None))
}

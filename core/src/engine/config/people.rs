//! Users and groups, as access lists and filters name them.

use std::collections::BTreeSet;

use regex_lite::RegexBuilder;

use super::findings::Findings;
use super::node::Node;
use super::policy::{ANYONE, Acl, Filter, Names, Pattern};

/// Of a compiled regular expression. These are tried in turn. Matching takes time in proportion.
const PATTERN_BYTES: [usize; 2] = [4 << 10, 256 << 10];
/// Of all of a file's together.
const PATTERN_MEBIBYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    User,
    Group,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
        }
    }

    /// What a name may hold besides letters, digits and `_`.
    fn punctuation(self) -> &'static str {
        match self {
            Self::User => ":#/.@-",
            Self::Group => ":.-",
        }
    }

    pub fn is_valid(self, name: &str) -> bool {
        self.is_made_of(name, self.punctuation())
    }

    /// Says why a name is not valid.
    pub fn refusal(self, name: &str) -> String {
        let (noun, punctuation) = (self.noun(), self.punctuation());
        format!(
            "a {noun}'s name is a letter or `_` and then letters, digits or `_{punctuation}`, which `{name}` is not"
        )
    }

    /// YuniKorn's access lists take fewer names than the rest of its file.
    fn is_valid_in_yunikorn_acl(self, name: &str) -> bool {
        self.is_made_of(name, if self == Self::User { ".@-" } else { "-" })
    }

    fn is_made_of(self, name: &str, punctuation: &str) -> bool {
        let name = name.strip_suffix('$').filter(|_| self == Self::User).unwrap_or(name);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || punctuation.contains(c);
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(is_allowed)
    }
}

/// Adds those whom `user1,user2 group1,group2` admits.
pub(super) fn extend_acl(acl: &mut Acl, listed: &Node, findings: &mut Findings) {
    let Node { key, line, .. } = listed;
    // A block scalar ends in a line break.
    let text = listed.text(findings).unwrap_or_default().trim_end_matches(['\r', '\n']);
    let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
    if users.contains(char::is_whitespace) || groups.contains(char::is_whitespace) {
        let cause = "takes one space, between its users and its groups: `u1,u2 g1,g2`";
        return findings.fault(*line, format!("`{key}` {cause}"));
    }
    let mut warn = |cause: String| findings.warn(*line, cause);
    if users.ends_with(',') && !groups.is_empty() {
        warn(format!("in `{key}`, `{groups}` follows a space, and so names groups"));
    }
    let lists = [(Kind::User, users, &mut acl.users), (Kind::Group, groups, &mut acl.groups)];
    for (kind, list, names) in lists {
        if list == ANYONE {
            acl.everyone = true;
            continue;
        }
        let (wild, named): (Vec<_>, Vec<_>) =
            list.split(',').filter(|name| !name.is_empty()).partition(|name| name.contains('*'));
        if let Some(name) = wild.first() {
            let why = "`*` works only in place of a whole list";
            warn(format!("in `{key}`, `{name}` admits nobody: {why}"));
        }
        if let Some(name) = named.iter().find(|name| !kind.is_valid_in_yunikorn_acl(name)) {
            warn(format!("`{key}` admits the {} `{name}`, whom YuniKorn skips", kind.noun()));
        }
        names.extend(named.into_iter().map(Into::into));
    }
}

pub(super) fn filter(listed: &Node, findings: &mut Findings) -> Filter {
    let Some([kind, users, groups]) = listed.fields(["type", "users", "groups"], findings) else {
        return Filter::default();
    };
    let written = kind.text(findings).unwrap_or_default();
    let denies = written.eq_ignore_ascii_case("deny");
    if denies && written != "deny" {
        findings
            .warn(kind.line, format!("`type: {written}` denies; YuniKorn takes it for `allow`"));
    } else if !(denies || written.is_empty() || written.eq_ignore_ascii_case("allow")) {
        findings
            .fault(kind.line, format!("unknown filter type `{written}`; use `allow` or `deny`"));
    }
    let users = names(Kind::User, users, findings);
    Filter { denies, users, groups: names(Kind::Group, groups, findings) }
}

fn names(kind: Kind, listed: &Node, findings: &mut Findings) -> Names {
    let items = listed.items(findings);
    let mut names = BTreeSet::new();
    for item in items {
        let Some(name) = item.text(findings) else { continue };
        let is_pattern = name.contains(|c| "^$*+?()[{}|".contains(c));
        match (items.len(), is_pattern) {
            (1, true) => match compile(name, &mut findings.pattern_bytes) {
                Ok(pattern) => return Names::Matching(pattern),
                Err(cause) => findings.fault(item.line, cause),
            },
            _ if kind.is_valid(name) => {}
            (1, false) => findings.fault(item.line, kind.refusal(name)),
            (_, true) => findings.warn(
                item.line,
                format!("`{name}` is taken for a name: a regular expression must stand alone in its list"),
            ),
            (_, false) => findings.warn(
                item.line,
                format!("the filter matches the {} `{name}`, whom YuniKorn skips", kind.noun()),
            ),
        }
        names.insert(name.into());
    }
    Names::Listed(names)
}

fn compile(pattern: &str, used: &mut usize) -> Result<Pattern, String> {
    let mut cause = String::new();
    for size in PATTERN_BYTES {
        // A failure costs as much as a success.
        *used = used.saturating_add(size);
        if *used > PATTERN_MEBIBYTES << 20 {
            return Err(format!(
                "the regular expressions take more than {PATTERN_MEBIBYTES} MiB together"
            ));
        }
        match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => return Ok(Pattern(regex.into())),
            Err(why) => cause = format!("`{pattern}` is not a regular expression: {why}"),
        }
    }
    Err(cause)
}

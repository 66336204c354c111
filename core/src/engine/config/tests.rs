use std::fmt::Write;

use expect_test::{Expect, expect};

use super::Config;
use super::policy::{Acl, Policy};

fn describe(Policy { queues, rules, node_order, .. }: &Policy) -> String {
    let mut text = String::new();
    for (path, queue) in queues {
        let Acl { everyone, users, groups } = &queue.submitters;
        let kind = if queue.is_parent { "parent" } else { "leaf" };
        writeln!(
            text,
            "{path} {kind} max={:?} all={everyone} {users:?} {groups:?}",
            queue.ceiling.resources
        )
        .unwrap();
    }
    text + &format!("{rules:?}\n{node_order:?}\n")
}

fn check(text: &str, expected: Expect) {
    expected.assert_eq(&describe(Config::parse(text).unwrap().policy()));
}

fn refusal(text: &str) -> String {
    Config::parse(text).map_or_else(|error| error.to_string(), |_| "accepted".into())
}

/// Each case, and then why the file made of it is refused.
fn check_refusals(file: fn(&str) -> String, cases: &[&str], expected: Expect) {
    let lines = cases.iter().map(|case| format!("{case:?}\n    {}\n", refusal(&file(case))));
    expected.assert_eq(&lines.collect::<String>());
}

/// The settings begin on line 3.
fn in_partition(settings: &str) -> String {
    format!("partitions:\n- queues: []\n  {}\n", settings.replace('\n', "\n  "))
}

/// The settings of `root.a` begin on line 4.
fn in_queue(settings: &str) -> String {
    format!("partitions:\n- queues:\n  - name: a\n    {}\n", settings.replace('\n', "\n    "))
}

const FULL: &str = "\
checksum: 0123ABCD
partitions:
  - name: Default # the only one
    nodesortpolicy:
      type: binpacking
      resourceweights: {vcore: 4, nvidia.com/gpu: '0.5'}
    placementrules:
      - name: Provided
      - {name: tag, value: Namespace, create: true}
    queues:
      - name: Root
        adminacl: ' ops'
        queues:
          - name: Batch
            submitacl: ann,system:serviceaccount:ci:bot dev
            adminacl: bob
            resources: &small
              max: {vcore: 2, memory: 1Gi, nvidia.com/gpu: 0}
            queues:
              - {name: 007, submitacl: '*', resources: *small}
              - {name: no, resources: {max: {vcore: 500m, pods: '10'}}}
          - {name: tenants, parent: true, resources: {max: {vcore: 0}}}
";

#[test]
fn reads_every_honoured_setting() {
    check(
        FULL,
        expect![[r#"
        root parent max={} all=false {} {"ops"}
        root.batch parent max={"memory": 1073741824, "nvidia.com/gpu": 0, "vcore": 2000} all=false {"ann", "bob", "system:serviceaccount:ci:bot"} {"dev"}
        root.batch.007 leaf max={"memory": 1073741824, "nvidia.com/gpu": 0, "vcore": 2000} all=true {} {}
        root.batch.no leaf max={"pods": 10, "vcore": 500} all=false {} {}
        root.tenants parent max={} all=false {} {}
        [Rule { source: Provided, create: false }, Rule { source: Tag("namespace"), create: true }]
        NodeOrder { packs: true, weights: {"nvidia.com/gpu": 0.5, "vcore": 4.0} }
    "#]],
    );
}

#[test]
fn an_empty_file_gives_each_namespace_a_queue() {
    check(
        "",
        expect![[r#"
        root parent max={} all=true {} {}
        [Rule { source: Tag("namespace"), create: true }]
        NodeOrder { packs: false, weights: {"memory": 1.0, "vcore": 1.0} }
    "#]],
    );
    for text in ["", " \n", "# nothing yet\n", "---\n", "\u{feff}\r\n"] {
        assert_eq!(Config::parse(text).unwrap().policy(), Config::default().policy(), "{text:?}");
    }
}

#[test]
fn a_root_is_inserted_unless_it_stands_alone() {
    check(
        "partitions: [{queues: [{name: root}, {name: a}]}]",
        expect![[r#"
        root parent max={} all=false {} {}
        root.a leaf max={} all=false {} {}
        root.root leaf max={} all=false {} {}
        [Rule { source: Provided, create: false }]
        NodeOrder { packs: false, weights: {"memory": 1.0, "vcore": 1.0} }
    "#]],
    );
    check(
        "partitions: [{queues: [{name: root}]}]",
        expect![[r#"
        root parent max={} all=false {} {}
        [Rule { source: Provided, create: false }]
        NodeOrder { packs: false, weights: {"memory": 1.0, "vcore": 1.0} }
    "#]],
    );
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let clean = Config::parse(FULL).unwrap();
    for text in [FULL.replace('\n', "\r\n"), format!("\u{feff}{FULL}"), format!("---\n{FULL}...\n")]
    {
        assert_eq!(Config::parse(&text).unwrap().policy(), clean.policy(), "{text:?}");
    }
    let faulty = in_queue("maxapplications: 1");
    assert_eq!(refusal(&format!("\u{feff}{}", faulty.replace('\n', "\r\n"))), refusal(&faulty));
}

#[test]
fn merge_keys_are_expanded() {
    let merged = "partitions: [{queues: [&a {name: a, submitacl: ann}, {<<: *a, name: b}]}]";
    let plain = "partitions: [{queues: [{name: a, submitacl: ann}, {name: b, submitacl: ann}]}]";
    assert_eq!(Config::parse(merged).unwrap().policy(), Config::parse(plain).unwrap().policy());
}

#[test]
fn travels_as_its_text() {
    let config = Config::parse(FULL).unwrap();
    let json = serde_json::to_value(&config).unwrap();
    assert_eq!(json, FULL);
    assert_eq!(serde_json::from_value::<Config>(json).unwrap().policy(), config.policy());
    assert!(serde_json::from_value::<Config>("partitions: 3".into()).is_err());
}

#[test]
fn settings_that_ask_for_nothing_are_accepted() {
    let queue = "resources: {guaranteed: {vcore: 0}, max: }\nmaxapplications: 0\nlimits: []\n\
        properties: {application.sort.policy: fifo, x: }\nchildtemplate: {resources: {max: {}}}\n\
        queues:\nsubmitacl: ''";
    let partition = "limits:\npreemption: {enabled: false}\nusergroupresolver: {type: ''}\n\
        nodesortpolicy: {resourceweights: {}}\n\
        placementrules: [{name: provided, parent: {}, filter: {type: allow, users: []}}]";
    for (file, settings) in [(in_queue as fn(&str) -> String, queue), (in_partition, partition)] {
        let (with, without) = (Config::parse(&file(settings)), Config::parse(&file("")));
        assert_eq!(with.unwrap().policy(), without.unwrap().policy());
    }
}

#[test]
fn amounts() {
    for (entry, expected) in [
        ("vcore: 2", 2000),
        ("vcore: 250m", 250),
        ("vcore: 1k", 1_000_000),
        ("memory: 010", 10),
        ("memory: '3 Ki'", 3072),
        ("memory: 5G", 5_000_000_000),
        ("memory: 7Ei", 7 << 60),
        ("memory: 9223372036854775807", i64::MAX),
    ] {
        let config = Config::parse(&in_queue(&format!("resources: {{max: {{{entry}}}}}"))).unwrap();
        let max = &config.policy().queues[&"root.a".into()].ceiling.resources;
        assert_eq!(max.values().collect::<Vec<_>>(), [&expected.into()], "{entry}");
    }
    check_refusals(
        |entry| in_queue(&format!("resources:\n  max:\n    {entry}")),
        &[
            "vcore: 1.5",
            "vcore: -1",
            "vcore:",
            "memory: Gi",
            "memory: 1K",
            "memory: 1e3",
            "memory: 5m",
            "memory: 8Ei",
            "vcore: 9223372036854776",
        ],
        expect![[r#"
            "vcore: 1.5"
                line 6: `vcore: 1.5` is not a whole number with an optional suffix, such as 500M or 2Gi
            "vcore: -1"
                line 6: `vcore: -1` is not a whole number with an optional suffix, such as 500M or 2Gi
            "vcore:"
                line 6: `vcore: ` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: Gi"
                line 6: `memory: Gi` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 1K"
                line 6: `memory: 1K` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 1e3"
                line 6: `memory: 1e3` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 5m"
                line 6: `memory: 5m` has the suffix `m`, which only `vcore` takes
            "memory: 8Ei"
                line 6: `memory: 8Ei` is too large
            "vcore: 9223372036854776"
                line 6: `vcore: 9223372036854776` is too large
        "#]],
    );
}

#[test]
fn faults_in_a_queue() {
    check_refusals(
        in_queue,
        &[
            "resources:\n  guaranteed:\n    vcore: 1",
            "maxapplications: 3",
            "properties:\n  priority.offset: 0\n  application.sort.policy: fair",
            "childtemplate:\n  maxapplications: 1",
            "limits:\n- users: [ann]",
            "parent: true\nsubmitAcl: '*'",
            "parent: maybe",
            "name: b",
            "resources: [1]",
            "submitacl: 'ann  dev'",
            "adminacl: 'ann,*'",
            "queues:\n- parent: true",
            "queues:\n- name: b.c",
            "queues:\n- name: \"\\e[2J\\n\"",
            "queues:\n- name: b\n- name: B",
            "resources: {max: {vcore: 1}}\nqueues:\n- name: b\n  queues:\n  - name: c\n    resources: {max: {vcore: 1001m}}",
        ],
        expect![[r#"
            "resources:\n  guaranteed:\n    vcore: 1"
                line 5: `guaranteed` is not supported yet
            "maxapplications: 3"
                line 4: `maxapplications` is not supported yet
            "properties:\n  priority.offset: 0\n  application.sort.policy: fair"
                line 6: `application.sort.policy: fair` in `properties` is not supported yet
            "childtemplate:\n  maxapplications: 1"
                line 4: `childtemplate` is not supported yet
            "limits:\n- users: [ann]"
                line 4: `limits` is not supported yet
            "parent: true\nsubmitAcl: '*'"
                line 5: unknown field `submitAcl`, expected one of `name`, `parent`, `queues`, `resources`, `submitacl`, `adminacl`, `maxapplications`, `properties`, `childtemplate`, `limits`
            "parent: maybe"
                line 4: invalid boolean
            "name: b"
                line 4: duplicate mapping key `name` is not allowed here
            "resources: [1]"
                line 4: expected mapping start
            "submitacl: 'ann  dev'"
                line 4: `submitacl` takes one space, between its users and its groups: `u1,u2 g1,g2`
            "adminacl: 'ann,*'"
                line 4: `adminacl` takes `*` only in place of a whole list
            "queues:\n- parent: true"
                line 5: a queue needs a `name`
            "queues:\n- name: b.c"
                line 5: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `b.c` is not
            "queues:\n- name: \"\\e[2J\\n\""
                line 5: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `\u{1b}[2J\n` is not
            "queues:\n- name: b\n- name: B"
                line 6: queue root.a.b is listed twice (names ignore case)
            "resources: {max: {vcore: 1}}\nqueues:\n- name: b\n  queues:\n  - name: c\n    resources: {max: {vcore: 1001m}}"
                line 9: root.a.b.c has a larger `max` of vcore than root.a
        "#]],
    );
}

#[test]
fn faults_in_a_partition() {
    check_refusals(
        in_partition,
        &[
            "name: gpu",
            "limits:\n- users: [ann]",
            "preemption:\n  enabled: true",
            "preemption:\n  quotapreemptionenabled: true",
            "usergroupresolver:\n  type: ldap",
            "nodesortpolicy:\n  type: Fair",
            "nodesortpolicy:\n  resourceweights: {vcore: -1}",
            "nodesortpolicy:\n  resourceweights: {vcore: inf}",
            "placementrules:\n- name: User",
            "placementrules:\n- name: fixed",
            "placementrules:\n- name: random",
            "placementrules:\n- create: true",
            "placementrules:\n- name: tag",
            "placementrules:\n- name: provided\n  parent:\n    name: user",
            "placementrules:\n- name: provided\n  parent:\n    value: root.a",
            "placementrules:\n- name: provided\n  filter:\n    type: deny",
        ],
        expect![[r#"
            "name: gpu"
                line 3: a partition other than `default` (`gpu`) is not supported yet
            "limits:\n- users: [ann]"
                line 3: `limits` is not supported yet
            "preemption:\n  enabled: true"
                line 4: `preemption.enabled: true` is not supported yet
            "preemption:\n  quotapreemptionenabled: true"
                line 4: `preemption.quotapreemptionenabled: true` is not supported yet
            "usergroupresolver:\n  type: ldap"
                line 3: `usergroupresolver` is not supported yet
            "nodesortpolicy:\n  type: Fair"
                line 4: unknown node sort policy `Fair`; use `fair` or `binpacking`
            "nodesortpolicy:\n  resourceweights: {vcore: -1}"
                line 4: weight `vcore: -1` must be a number, 0 or more
            "nodesortpolicy:\n  resourceweights: {vcore: inf}"
                line 4: weight `vcore: inf` must be a number, 0 or more
            "placementrules:\n- name: User"
                line 4: the `user` rule is not supported yet
            "placementrules:\n- name: fixed"
                line 4: the `fixed` rule is not supported yet
            "placementrules:\n- name: random"
                line 4: unknown placement rule `random`; use `provided` or `tag`
            "placementrules:\n- create: true"
                line 4: a placement rule needs a `name`
            "placementrules:\n- name: tag"
                line 4: the `tag` rule needs a `value`
            "placementrules:\n- name: provided\n  parent:\n    name: user"
                line 5: a placement rule's `parent` is not supported yet
            "placementrules:\n- name: provided\n  parent:\n    value: root.a"
                line 5: a placement rule's `parent` is not supported yet
            "placementrules:\n- name: provided\n  filter:\n    type: deny"
                line 5: `filter` is not supported yet
        "#]],
    );
}

#[test]
fn faults_in_a_file() {
    check_refusals(
        str::to_owned,
        &[
            "partitions: []",
            "queues.yaml: |\n  partitions: []",
            "words",
            "partitions:\n- name: default",
            "partitions:\n- queues: []\n- queues: []",
            "partitions:\n- queues: []\n- name: gpu",
            "partitions:\n- queues:\n  - name: root\n    resources: {max: {vcore: 1}}",
            "partitions:\n- queues: [\n",
            "partitions:\n\t- queues: []",
            "partitions: *all",
            "partitions: [{queues: []}]\n---\npartitions: []",
        ],
        expect![[r#"
            "partitions: []"
                line 1: `partitions` must list the partition `default`
            "queues.yaml: |\n  partitions: []"
                line 1: unknown field `queues.yaml`, expected `partitions` or `checksum`
            "words"
                line 1: expected mapping start
            "partitions:\n- name: default"
                line 2: the partition has no `queues`
            "partitions:\n- queues: []\n- queues: []"
                line 3: partition `default` is listed twice
            "partitions:\n- queues: []\n- name: gpu"
                line 3: a partition other than `default` (`gpu`) is not supported yet
            "partitions:\n- queues:\n  - name: root\n    resources: {max: {vcore: 1}}"
                line 4: root takes no `max`: its limit is the nodes' capacity
            "partitions:\n- queues: [\n"
                line 2: unclosed bracket '['
            "partitions:\n\t- queues: []"
                line 2: tabs disallowed within this context (block indentation)
            "partitions: *all"
                line 1: reference to unknown value
            "partitions: [{queues: []}]\n---\npartitions: []"
                line 3: only single YAML document expected but multiple found
        "#]],
    );
}

#[test]
fn ten_thousand_queues_may_share_one_anchor() {
    let mut text = in_queue("resources: &shared {max: {vcore: 1, memory: 1Gi}}");
    (0..10_000).for_each(|n| writeln!(text, "  - {{name: q{n}, resources: *shared}}").unwrap());
    assert_eq!(Config::parse(&text).unwrap().policy().queues.len(), 10_002);
}

#[test]
fn a_long_quotation_is_cut_short() {
    let refusal = refusal(&in_queue(&format!("resources: {{max: {{x: {}}}}}", "9".repeat(9999))));
    assert!(refusal.len() < 400 && refusal.ends_with("999` is too large"), "{refusal}");
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |levels: usize| {
        let (open, close) = ("{name: q, queues: [".repeat(levels), "]}".repeat(levels));
        format!("partitions: [{{queues: [{open}{close}]}}]")
    };
    assert_eq!(refusal(&nested(16)), "accepted");

    let multiplied = |seed: &str| {
        let mut text = format!("checksum:\n- &a0 {seed}\n");
        for level in 0..12 {
            writeln!(text, "- &a{} [{}]", level + 1, format!("*a{level},").repeat(10)).unwrap();
        }
        text
    };
    let refusals = [
        "#".repeat((16 << 20) + 1),
        nested(17),
        nested(100_000),
        multiplied("x"),
        multiplied(&"x".repeat(10_000)),
    ];
    expect![[r#"
        line 1: the file is larger than 16 MiB
        line 1: nesting is deeper than 36 levels
        line 1: nesting is deeper than 36 levels
        line 8: with its aliases expanded, the file has more than 1000000 keys and values
        line 6: with its aliases expanded, the file is larger than 16 MiB
    "#]]
    .assert_eq(&refusals.map(|text| refusal(&text) + "\n").concat());
}

#[test]
fn the_documented_example_is_valid() {
    let page = include_str!("../../../../docs/configuration.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    assert_eq!(Config::parse(example).unwrap().policy().queues.len(), 2);
}

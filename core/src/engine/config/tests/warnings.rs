//! Files that load, but may not do what their authors expect.

use expect_test::expect;

use super::{check_findings, in_partition, in_queue};

#[test]
fn of_settings_that_have_no_effect() {
    check_findings(
        in_queue,
        &[
            "resources: {max: {cpu: 1}}",
            "resources: {max: {vcore: 0}}",
            "submitacl: 'ann,*'",
            "submitacl: ann, bob",
            "properties: {application.sort.policy: stateaware, priority.offset: '+1', team: x}",
            "properties: {application.sort.policy: Fair, priority.offset: 2147483648}",
            "properties: {application.sort.priority: off, priority.policy: x, preemption.policy: x}",
            "properties: {preemption.delay: 30, quota.preemption.delay: 0s, preemption.dealy: 1s}",
            "properties: {application.unschedasks.backoff: 5, application.unschedasks.backoff.delay: 1s}",
            "childtemplate: {maxapplications: 1}",
            "parent: true\nchildtemplate: {resources: {max: {vcore: 1}, guaranteed: {vcore: 2}}}",
        ],
        expect![[r#"
            "resources: {max: {cpu: 1}}"
                warning, line 4: `cpu` has no effect: this file calls it `vcore`
            "resources: {max: {vcore: 0}}"
                warning, line 4: a `max` of nothing but zeros sets no limit
            "submitacl: 'ann,*'"
                warning, line 4: in `submitacl`, `*` admits nobody: `*` works only in place of a whole list
            "submitacl: ann, bob"
                warning, line 4: in `submitacl`, `bob` follows a space, and so names groups
            "properties: {application.sort.policy: stateaware, priority.offset: '+1', team: x}"
                accepted
            "properties: {application.sort.policy: Fair, priority.offset: 2147483648}"
                warning, line 4: `application.sort.policy: Fair` is not `fifo` or `fair`, so the default applies
                warning, line 4: `priority.offset: 2147483648` is not a whole number of 32 bits, so the default applies
            "properties: {application.sort.priority: off, priority.policy: x, preemption.policy: x}"
                warning, line 4: `application.sort.priority: off` is not `enabled` or `disabled`, so the default applies
                warning, line 4: `preemption.policy: x` is not `default`, `fence` or `disabled`, so the default applies
                warning, line 4: `priority.policy: x` is not `default` or `fence`, so the default applies
            "properties: {preemption.delay: 30, quota.preemption.delay: 0s, preemption.dealy: 1s}"
                warning, line 4: `preemption.delay: 30` is not a positive duration, such as 30s or 1h30m, so the default applies
                warning, line 4: `quota.preemption.delay: 0s` is not a positive duration, such as 30s or 1h30m, so the default applies
                warning, line 4: the property `preemption.dealy` is unknown, and has no effect
            "properties: {application.unschedasks.backoff: 5, application.unschedasks.backoff.delay: 1s}"
                warning, line 4: `application.unschedasks.backoff.delay` has no effect: an ask that fits nowhere costs Alicorn nothing
                warning, line 4: `application.unschedasks.backoff` has no effect: an ask that fits nowhere costs Alicorn nothing
            "childtemplate: {maxapplications: 1}"
                warning, line 4: `childtemplate` has no effect on a leaf; set `parent: true`
            "parent: true\nchildtemplate: {resources: {max: {vcore: 1}, guaranteed: {vcore: 2}}}"
                warning, line 5: 2 of vcore is guaranteed, but the `max` is only 1
        "#]],
    );
    check_findings(
        in_partition,
        &[
            "usergroupresolver: {type: nis}",
            "placementrules: [{name: fixed, value: implied}]",
            "placementrules: [{name: user, create: true, parent: {name: fixed, value: new}}]",
            "placementrules: [{name: user, filter: {users: [ann, 'b.*']}}]",
        ],
        expect![[r#"
            "usergroupresolver: {type: nis}"
                warning, line 3: the group resolver `nis` is unknown, and has no effect
            "placementrules: [{name: fixed, value: implied}]"
                warning, line 3: the rule never matches: root.implied is a parent
            "placementrules: [{name: user, create: true, parent: {name: fixed, value: new}}]"
                warning, line 3: the rule matches only while root.new exists: its parent rule has no `create: true`
            "placementrules: [{name: user, filter: {users: [ann, 'b.*']}}]"
                warning, line 3: `b.*` is taken for a name: a regular expression must stand alone in its list
        "#]],
    );
}

#[test]
fn of_what_yunikorn_does_differently() {
    check_findings(
        |queues| format!("partitions:\n- queues:\n  - {{{queues}}}"),
        &[
            "name: Root",
            "name: root, maxapplications: 1",
            "name: a, adminacl: 'a.b@c,ci:bot a.b'",
            "name: A, queues: [{name: b, limits: [{users: [ann], maxapplications: 1}]}]",
            "name: a, childtemplate: {maxapplications: 1}, queues: [{name: b, parent: true}, {name: c, parent: true}]",
        ],
        expect![[r#"
            "name: Root"
                warning, line 3: `Root` is the root; YuniKorn fails to load it unless it is `root`
            "name: root, maxapplications: 1"
                warning, line 3: a change to root's `maxapplications` applies at once; YuniKorn needs a restart for it
            "name: a, adminacl: 'a.b@c,ci:bot a.b'"
                warning, line 3: `adminacl` admits the group `a.b`, whom YuniKorn skips
                warning, line 3: `adminacl` admits the user `ci:bot`, whom YuniKorn skips
            "name: A, queues: [{name: b, limits: [{users: [ann], maxapplications: 1}]}]"
                warning, line 3: these limits apply; YuniKorn never matches those of a queue with capitals in its path
            "name: a, childtemplate: {maxapplications: 1}, queues: [{name: b, parent: true}, {name: c, parent: true}]"
                warning, line 3: this template also applies under the parent queues below; YuniKorn forgets that at a reload
        "#]],
    );
    check_findings(
        in_partition,
        &[
            "preemption: {quotapreemptionenabled: true}",
            "placementrules: [{name: user, filter: {type: Deny, groups: [dev, a@b]}}]",
            "placementrules: [{name: user, parent: {name: fixed, value: implied}}]",
            "placementrules: [{name: user, parent: {name: fixed, value: root}}]",
            "placementrules: [{name: fixed, value: rootless, create: true}]",
        ],
        expect![[r#"
            "preemption: {quotapreemptionenabled: true}"
                warning, line 3: quota preemption takes opted-out pods and an application's first pod last; YuniKorn takes them first
            "placementrules: [{name: user, filter: {type: Deny, groups: [dev, a@b]}}]"
                warning, line 3: `type: Deny` denies; YuniKorn takes it for `allow`
                warning, line 3: the filter matches the group `a@b`, whom YuniKorn skips
            "placementrules: [{name: user, parent: {name: fixed, value: implied}}]"
                warning, line 3: the rule works, but YuniKorn refuses it unless root.implied has `parent: true`
            "placementrules: [{name: user, parent: {name: fixed, value: root}}]"
                warning, line 3: `root` is the root; as a parent, YuniKorn takes it for root.root
            "placementrules: [{name: fixed, value: rootless, create: true}]"
                warning, line 3: `rootless` is a queue's name; YuniKorn takes it for a full path
        "#]],
    );
}

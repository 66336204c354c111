//! What was assumed about volumes is given back exactly, and never holds up other pods.

use expect_test::expect;

use crate::fixture::check;

/// yunikorn-k8shim#1052
#[test]
fn f4_a_failed_write_frees_the_node_and_exactly_the_volumes_assumed() {
    check(expect![[r#"
        given node n1 cpu=2; class std; volume v1,v2,v3; claim a,b,c,d
        pod keeper claims=c; pod p claims=a,b
          => nominate keeper for n1
          => keeper waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for keeper: volume v1 for=c
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a, b
          => write for p: volume v2 for=a
        pod rival claims=d cpu=0
          => rival waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind.
        # The first write stays. The second volume, and the room, are free at once.
        write p lands; write p failed; show nodes
          => write for p: volume v3 for=b
          => nominate p for no node
          => p waits, SchedulerError: the volume write failed: timed out
          => nominate rival for n1
          => rival waits, BindingVolumes: waiting for claims to be bound on node n1: d
          => write for rival: volume v3 for=d
          => n1 is charged cpu=1, has cpu=1 free, holds keeper, holds rival
    "#]]);
}

/// yunikorn-k8shim#1052
#[test]
fn f4_a_refused_bind_frees_the_node_and_leaves_the_volume_bound() {
    check(expect![[r#"
        given node n1,n2; class std; volume v1 host=n1; volume v2 host=n2; claim a,b
        pod p claims=a; write p lands; claim a bound=v1
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a
          => write for p: volume v1 for=a
          => bind p to n1
        answer p refused; show nodes
          => p waits, SchedulerError: the bind was refused: forbidden
          => n1 is charged nothing, has cpu=4 free
          => n2 is charged nothing, has cpu=4 free
        pod q claims=b
          => nominate q for n2
          => q waits, BindingVolumes: waiting for claims to be bound on node n2: b
          => write for q: volume v2 for=b
        wait 1s
          => at 1s, bind p to n1
    "#]]);
}

/// yunikorn-k8shim#1052
#[test]
fn f4_a_pod_that_gets_only_some_of_its_volumes_assumes_none() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a,b,c
        pod p claims=a,b
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind.
        pod q claims=c
          => nominate q for n1
          => q waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for q: volume v for=c
    "#]]);
}

/// YUNIKORN-2884
#[test]
fn f15_a_pod_binds_once_its_volume_writes_stop_failing() {
    check(expect![[r#"
        given node n1; class std provisions; claim c
        pod p claims=c
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for p: claim c selected=n1
        write p failed; show pods nodes
          => nominate p for no node
          => p waits, SchedulerError: the volume write failed: timed out
          => p Waiting
          => n1 is charged nothing, has cpu=4 free
        wait 1s; write p failed; wait 2s
          => at 1s, nominate p for n1
          => at 1s, p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => at 1s, write for p: claim c selected=n1
          => nominate p for no node
          => p waits, SchedulerError: the volume write failed: timed out
          => at 3s, nominate p for n1
          => at 3s, p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => at 3s, write for p: claim c selected=n1
        write p lands; volume v for=c; claim c bound=v
          => bind p to n1
    "#]]);
}

/// volcano#2843
#[test]
fn f19_a_volume_that_never_binds_delays_no_other_pod() {
    check(expect![[r#"
        given restart binds=1; lead; list; node n1; class std provisions; claim never,soon
        pod slow claims=never
          => nominate slow for n1
          => slow waits, BindingVolumes: waiting for claims to be bound on node n1: never
          => write for slow: claim never selected=n1
        # Neither the write in flight nor the wait takes the only place for a bind.
        pod plain; bound
          => bind plain to n1
          => event on plain, Scheduled: Successfully assigned default/plain to n1
        write slow lands; pod quick claims=soon; write quick lands; volume v for=soon; claim soon bound=v; bound
          => nominate quick for n1
          => quick waits, BindingVolumes: waiting for claims to be bound on node n1: soon
          => write for quick: claim soon selected=n1
          => bind quick to n1
          => event on quick, Scheduled: Successfully assigned default/quick to n1
        wait 600s; show nodes
          => at 600s, nominate slow for no node
          => at 600s, slow waits, SchedulerError: gave up after 10 minutes of waiting for claims to be bound on node n1: never
          => n1 is charged cpu=2, has cpu=2 free, holds plain, holds quick
    "#]]);
}

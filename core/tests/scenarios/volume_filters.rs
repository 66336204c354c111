//! Which nodes a pod's volumes allow, why it waits, and what wakes it.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_flawed_claim_holds_its_pod_alone_until_it_is_mended() {
    check(expect![[r#"
        node n1; pod p claims=c; pod plain
          => p waits, WaitingForVolumes: persistentvolumeclaim "c" not found
          => bind plain to n1
        claim c class=nope
          => p waits, WaitingForVolumes: pod has unbound immediate PersistentVolumeClaims: storageclass "nope" of persistentvolumeclaim "c" not found
        class nope immediate
          => p waits, WaitingForVolumes: pod has unbound immediate PersistentVolumeClaims: persistentvolumeclaim "c" is not bound
        claim c select=bad!=x
          => warning: persistentvolumeclaim "c" cannot be read: spec.selector: `bad!` is not a label key
          => p waits, WaitingForVolumes: persistentvolumeclaim "c" cannot be read: spec.selector: `bad!` is not a label key
        claim c -select names=v
          => p waits, WaitingForVolumes: pod has unbound immediate PersistentVolumeClaims: persistentvolumeclaim "c" is not bound
        claim c bound=v
          => p waits, WaitingForVolumes: persistentvolume "v" not found
        claim c phase=Lost
          => p waits, WaitingForVolumes: persistentvolumeclaim "c" bound to non-existent persistentvolume "v"
        claim c -phase terminating
          => p waits, WaitingForVolumes: persistentvolumeclaim "c" is being deleted
        volume v size=many; claim c -terminating
          => warning: persistentvolume "v" cannot be read: spec.capacity: storage `manyGi` is not a quantity
          => p waits, WaitingForVolumes: persistentvolume "v" cannot be read: spec.capacity: storage `manyGi` is not a quantity
        volume v -size
          => bind p to n1
    "#]]);
}

#[test]
fn an_ephemeral_claim_must_belong_to_its_pod() {
    check(expect![[r#"
        node n1; pod p ephemeral=tmp
          => p waits, WaitingForVolumes: waiting for ephemeral volume controller to create the persistentvolumeclaim "p-tmp"
        claim p-tmp owner=other bound=v
          => p waits, WaitingForVolumes: PVC default/p-tmp was not created for pod default/p (pod is not owner)
        claim p-tmp owner=p
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s).
        volume v
          => bind p to n1
    "#]]);
}

#[test]
fn in_tree_plugins_are_unsupported_but_counted() {
    check(expect![[r#"
        given node n1; class old provisions=kubernetes.io/aws-ebs; claim a class=old; volume v ebs=vol-1; claim b bound=v
        pod p claims=a; pod q claims=b
          => p waits, Unsupported: Alicorn does not support the in-tree plugin kubernetes.io/aws-ebs, which storageclass "old" uses
          => q waits, Unsupported: Alicorn does not support the in-tree plugin awsElasticBlockStore, which persistentvolume "v" uses
        csinode n1 limit=ebs.csi.aws.com:1; pod running foreign on=n1 claims=b; pod r ebs=vol-2
          => r waits, Unschedulable: 0/1 nodes are available: 1 node(s) exceed max volume count.
        pod same ebs=aws://zone/vol-1
          => bind same to n1
    "#]]);
}

#[test]
fn a_running_pod_is_charged_whatever_its_claims_look_like() {
    check(expect![[r#"
        node n1; pod running on=n1 claims=missing; show nodes
          => n1 is charged cpu=1, has cpu=3 free, holds running
        csinode n1 limit=1; volume v,w; claim missing bound=w terminating; claim c bound=v; pod p claims=c
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) exceed max volume count.
        delete claim missing
          => bind p to n1
    "#]]);
}

#[test]
fn only_readers_share_an_inline_disk() {
    check(expect![[r#"
        given node n1 cpu=16; pod old foreign on=n1 iscsi=a:ro ebs=e:ro rbd=m1+m2
        pod reader iscsi=a:ro; pod elsewhere rbd=m3
          => bind reader to n1
          => bind elsewhere to n1
        pod writer iscsi=a; pod ebs ebs=e:ro; pod ceph rbd=m2+m4
          => writer waits, Unschedulable: 0/1 nodes are available: 1 node(s) had no available disk.
          => ebs waits, Unschedulable: 0/1 nodes are available: 1 node(s) had no available disk.
          => ceph waits, Unschedulable: 0/1 nodes are available: 1 node(s) had no available disk.
        delete pod old
          => bind ebs to n1
          => bind ceph to n1
        delete pod reader
          => bind writer to n1
    "#]]);
}

#[test]
fn a_read_write_once_pod_claim_has_one_user_in_the_cluster() {
    check(expect![[r#"
        given node n1,n2; volume v; claim c bound=v mode=ReadWriteOncePod
        pod p,q claims=c
          => bind p to n1
          => q waits, Unschedulable: 0/2 nodes are available: 2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod.
        delete pod p
          => bind q to n1
    "#]]);
}

#[test]
fn a_limit_counts_distinct_volumes_assumed_pods_and_attachments() {
    check(expect![[r#"
        given node n1 cpu=16; csinode n1 limit=2; class std provisions; volume v1 for=a; volume v2 for=b; claim a bound=v1; claim b bound=v2; claim new
        pod first claims=a; pod second claims=new; pod sharer claims=a; pod third claims=b
          => bind first to n1
          => nominate second for n1
          => second waits, BindingVolumes: waiting for claims to be bound on node n1: new
          => write for second: claim new selected=n1
          => bind sharer to n1
          => third waits, Unschedulable: 0/1 nodes are available: 1 node(s) exceed max volume count.
        attachment held on=n1 of=v2; delete pod second
        # A volume that is merely still attached counts twice.
        delete attachment held
          => bind third to n1
        claim more; pod fourth claims=more
          => fourth waits, Unschedulable: 0/1 nodes are available: 1 node(s) exceed max volume count.
        csinode n1 limit=3
          => nominate fourth for n1
          => fourth waits, BindingVolumes: waiting for claims to be bound on node n1: more
          => write for fourth: claim more selected=n1
    "#]]);
}

#[test]
fn a_node_whose_limits_cannot_be_read_takes_no_volume() {
    check(expect![[r#"
        node n1; csinode n1 limit=lots; volume v; claim c bound=v; pod p claims=c
          => warning: csinode "n1" cannot be read: spec.drivers: invalid type: string "lots", expected u32
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) exceed max volume count.
        delete csinode n1
          => bind p to n1
    "#]]);
}

#[test]
fn a_bound_volume_confines_its_pod_by_labels_alone() {
    check(expect![[r#"
        given node n1,n2; volume v1 for=a host=n3; volume v2 for=b require=metadata.name:In:n3; claim a bound=v1; claim b bound=v2; class std; claim unmet
        pod p claims=a; pod both claims=a,unmet; pod fields claims=b
          => p waits, Unschedulable: 0/2 nodes are available: 2 node(s) didn't match PersistentVolume's node affinity.
          => both waits, Unschedulable: 0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind, 2 node(s) didn't match PersistentVolume's node affinity.
          => bind fields to n1
        node n3
          => bind p to n3
    "#]]);
}

#[test]
fn zone_labels_confine_a_volume_on_nodes_that_have_any() {
    check(expect![[r#"
        given node n1 label.topology.kubernetes.io/zone=a; node n2 label.failure-domain.beta.kubernetes.io/zone=b
        given volume v1 label.topology.kubernetes.io/zone=b; volume v2 label.failure-domain.beta.kubernetes.io/zone=c__a
        claim a bound=v1; claim b bound=v2; pod p claims=a; pod q claims=b
          => p waits, Unschedulable: 0/2 nodes are available: 2 node(s) had no available volume zone.
          => bind q to n1
        node unzoned
          => bind p to unzoned
    "#]]);
}

#[test]
fn the_smallest_volume_that_suits_is_taken() {
    check(expect![[r#"
        given node n1 label.kubernetes.io/hostname=one; class std; claim c size=2 select=tier=gold; pod p claims=c
        volume tiny size=1 label.tier=gold
        volume unlabelled size=2
        volume raw size=2 label.tier=gold block
        volume shared size=2 label.tier=gold mode=ReadOnlyMany
        volume fast size=2 label.tier=gold attributes=fast
        volume going size=2 label.tier=gold terminating
        volume used size=2 label.tier=gold phase=Released
        volume taken size=2 label.tier=gold for=c'
        volume other size=2 label.tier=gold class=other
        volume far size=2 label.tier=gold require=kubernetes.io/hostname:In:two
        missed volume huge size=9 label.tier=gold; missed volume snug size=3 label.tier=gold require=kubernetes.io/hostname:In:one
        given begin volumes
        list volumes
          => p waits, WaitingForVolumes: waiting for the list of volumes
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for p: volume snug for=c
    "#]]);
}

#[test]
fn the_class_annotation_beats_the_field_and_a_claim_named_twice_counts_once() {
    check(expect![[r#"
        given node n1; class std,old; volume a; volume b old-class=old; claim c old-class=old
        pod p claims=c,c
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for p: volume b for=c
    "#]]);
}

#[test]
fn provisioning_needs_an_allowed_node_and_reported_capacity() {
    check(expect![[r#"
        given node n1,n2; class std provisions allows=n2; driver disk.example reports; claim a size=5; claim b size=7
        pod p claims=a; pod q claims=b
          => p waits, Unschedulable: 0/2 nodes are available: 1 node(s) did not have enough free storage, 1 node(s) didn't find available persistent volumes to bind.
          => q waits, Unschedulable: 0/2 nodes are available: 1 node(s) did not have enough free storage, 1 node(s) didn't find available persistent volumes to bind.
        capacity nowhere size=9; capacity wrong size=9 host=n1; capacity k size=9 largest=4 host=n2
        capacity k largest=5
          => nominate p for n2
          => p waits, BindingVolumes: waiting for claims to be bound on node n2: a
          => write for p: claim a selected=n2
        driver disk.example -reports
          => nominate q for n2
          => q waits, BindingVolumes: waiting for claims to be bound on node n2: b
          => write for q: claim b selected=n2
    "#]]);
}

#[test]
fn only_the_classes_that_a_change_could_help_are_woken() {
    check_remote(expect![[r#"
        given node n1; class std provisions; driver disk.example reports; claim small; claim large size=5; engine accepts
        pod p claims=small; pod q claims=large; pod plain; engine accepts
          => engine: add app job
          => engine: ask p of job cpu=1 class=1
          => engine: ask q of job cpu=1 class=2
          => engine: ask plain of job cpu=1 class=3
        volume v size=2
          => engine: reconsider class 1
        volume v; claim small; claim unrelated; volume w class=other; delete volume v
        capacity k size=9 host=n1
          => engine: reconsider class 1
          => engine: reconsider class 2
        capacity k size=2; capacity k size=3; delete capacity k
        csinode n1 limit=2; csinode n1 limit=1
        csinode n1 limit=2
          => engine: reconsider n1
    "#]]);
}

#[test]
fn a_removed_pod_is_taken_out_of_every_count() {
    check_remote(expect![[r#"
        given node n1; csinode n1 limit=1; volume v,w; claim once bound=v mode=ReadWriteOncePod; claim c bound=w
        given pod victim on=n1 claims=once iscsi=a; pod p claims=once; pod q claims=c; pod r iscsi=a; engine accepts
        engine asks p n1; engine asks q n1; engine asks r n1
          => fits []
          => fits []
          => fits []
        engine asks p n1 -victim; engine asks q n1 -victim; engine asks r n1 -victim
          => fits [n1]
          => fits [n1]
          => fits [n1]
    "#]]);
}

fault: >-
  A PodGroup is bound when one of its pods still has no room.
caught_in: contention
edits:
  - file: core/src/lifecycle/gangs/pod_groups.rs
    find: 'Ok(wanted) if self.has(wanted.size(), MemberState::WaitingOnPermit)'
    replace: 'Ok(wanted) if self.has(wanted.size() - 1, MemberState::WaitingOnPermit)'

fault: >-
  After a failed attempt the pod is taken out of `reservedFor`, and the allocation stays. The claim controller sees no
  last consumer leave, so the device is never freed.
caught_in: devices
edits:
  - file: core/src/lifecycle/claims/next.rs
    find: 'consumers.is_empty() && risk.is_some() && !intent.keeps_allocation'
    replace: 'consumers.is_empty() && risk.is_some() && intent.keeps_allocation'

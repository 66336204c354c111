fault: The devices that were chosen for a claim are written, although another claim has been seen to have them since.
caught_in: devices
edits:
  - file: core/src/lifecycle/claims/next.rs
    find: '== PlanState::ToWrite)'
    replace: '!= PlanState::Written)'

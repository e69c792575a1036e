---
# Check mode and a dry run start nothing, and the play's later tasks still read the result.
- name: Note that nothing was run
  ansible.builtin.set_fact:
    podplay_result:
      skipped: true
      run: ""
      exit_code: 0
      report: Nothing was run.
      status: {run: "", state: skipped, cause: null, workers: []}
  run_once: true

<?xml version="1.0" encoding="UTF-8"?>
{%- let seconds = verdict.provenance.seconds %}
<testsuites tests="{{ cases }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}">
  <testsuite name="{{ verdict.model|printable }}" tests="{{ cases }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}" skipped="{{ skipped.len() }}">
    {#- The checks run together, so they share the time. #}
    {%- let share = seconds / verdict.checks.len() as f64 %}
    {%- for check in verdict.checks %}
    <testcase classname="mutaug.verify" name="{{ check.name|printable }}" time="{{ share|fmt("{:.3}") }}">
      {%- if check.verdict == Decision::Pass -%}
        <system-out>{{ check.finding|printable }}</system-out>
      {%- else -%}
        <failure type="{{ check.verdict.name() }}" message="{{ check.finding|printable }}">{{ details|printable }}</failure>
      {%- endif -%}
    </testcase>
    {%- endfor %}
    {%- for group in skipped %}
    <testcase classname="mutaug.verify" name="{{ group.name|printable }}" time="0"><skipped message="untested: it cannot fail"/></testcase>
    {%- endfor %}
    <system-out>{{ details|printable }}</system-out>
  </testsuite>
</testsuites>

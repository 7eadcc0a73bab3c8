<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{{ cases.len() }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}">
  <testsuite name="{{ model|printable }}" tests="{{ cases.len() }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}" skipped="{{ skipped }}">
    {%- for case in cases %}
    <testcase classname="mutaug.verify" name="{{ case.name|printable }}" time="{{ case.seconds|fmt("{:.3}") }}">
      {%- if case.has_failed -%}
        <failure message="{{ case.message|printable }}">{{ details|printable }}</failure>
      {%- else if case.is_skipped -%}
        <skipped message="untested: {{ case.message|printable }}"/>
      {%- else -%}
        <system-out>{{ case.message|printable }}</system-out>
      {%- endif -%}
    </testcase>
    {%- endfor %}
    <system-out>{{ details|printable }}</system-out>
  </testsuite>
</testsuites>

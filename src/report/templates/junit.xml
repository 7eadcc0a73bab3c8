<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{{ cases.len() }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}">
  <testsuite name="{{ model|printable }}" tests="{{ cases.len() }}" failures="{{ failures }}" errors="0" time="{{ seconds|fmt("{:.3}") }}" skipped="{{ skipped }}">
    {%- for case in cases %}
    <testcase classname="mutaug.verify" name="{{ case.group.name|printable }}" time="{{ case.seconds|fmt("{:.3}") }}">
      {%- if !case.group.passed() -%}
        <failure message="{{ case.message() }}">{{ remarks|printable }}</failure>
      {%- else if case.group.untested -%}
        <skipped message="untested: {{ case.message() }}"/>
      {%- else -%}
        <system-out>{{ case.message() }}</system-out>
      {%- endif -%}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>

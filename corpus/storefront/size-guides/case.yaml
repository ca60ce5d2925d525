title: Serve size guides from the media folder
description: Replaces the links to the old asset host.
expected:
  - category: security
    file: public/guide.php
    lines: 7
    detail: The file parameter is joined to the path unchecked, so ../ reads any file on the server.
    severity: high
  - category: security
    file: public/guide.php
    lines: [10, 11]
    detail: The 404 message echoes the file parameter without escaping, which allows reflected XSS.
    severity: high

<?php

declare(strict_types=1);

require __DIR__ . '/../bootstrap.php';

$path = MEDIA_ROOT . '/guides/' . ($_GET['file'] ?? '');

if (!is_file($path)) {
    http_response_code(404);
    exit('No guide named ' . ($_GET['file'] ?? ''));
}

header('Content-Type: application/pdf');
header('Cache-Control: public, max-age=86400');
readfile($path);
